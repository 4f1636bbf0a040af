"""Choose the device, know what it is fast at, and seed it."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import torch

from scotopic.errors import InputError, suggest
from scotopic.options.process import launched
from scotopic.options.train import FLOAT32, Precision

log = logging.getLogger(__name__)

_NAMES = ("auto", "cpu", "cuda", "mps")


def choose_device(name: str) -> str:
    """`name` if this machine has that device; for `auto`, a CUDA GPU if it has one that works."""
    count = torch.cuda.device_count() if name != "cpu" and torch.cuda.is_available() else 0
    if name in ("auto", "cpu"):
        return _first_that_works(count) if count else "cpu"
    if name == "mps":
        if not torch.backends.mps.is_available():
            raise InputError(
                "--device mps needs an Apple GPU, and there is none. Use --device cpu."
            )
        return name
    match = re.fullmatch(r"cuda(?::(0|[1-9][0-9]*))?", name)
    if not match:
        raise InputError(f"--device cannot be {name!r}. {suggest(name, _NAMES)}")
    if not count:
        why = "finds no GPU" if torch.version.cuda else "was built without CUDA, so sees no GPU"
        raise InputError(f"--device {name} needs a GPU, and this PyTorch {why}. Use --device cpu.")
    if int(match[1] or 0) >= count:
        raise InputError(f"--device {name} does not exist. The last GPU is cuda:{count - 1}.")
    if reason := _why_unusable(int(match[1] or _own_gpu(count))):
        raise InputError(f"--device {name} cannot be used. {reason} Or use --device cpu.")
    return name


def _own_gpu(count: int) -> int:
    """The one that plain `cuda` stands for. `check_device_for_ranks` refuses too many ranks."""
    return min(launch.local_rank, count - 1) if (launch := launched()) else 0


def _first_that_works(count: int) -> str:
    if not (reason := _why_unusable(_own_gpu(count))):
        return "cuda"
    others = () if launched() else range(1, count)
    device = next((f"cuda:{index}" for index in others if not _why_unusable(index)), "cpu")
    _warn_once(f"Running on {'the CPU' if device == 'cpu' else device}. {reason}")
    return device


@cache
def _warn_once(message: str) -> None:
    log.info(message)


def _why_unusable(index: int) -> str:
    """Empty if this PyTorch has kernels for the GPU. ROCm names its own in another way."""
    built = torch.cuda.get_arch_list() if torch.version.cuda else []
    if not built:
        return ""
    major, minor = torch.cuda.get_device_capability(index)
    # A trial kernel takes memory on the GPU for good, so it only confirms what the list suggests.
    if any(_covers(code, major, minor) for code in built) or _runs_a_kernel(index):
        return ""
    return (
        f"The GPU cuda:{index} ({torch.cuda.get_device_name(index)}) is sm_{major}{minor}, and "
        f"this PyTorch has kernels only for {', '.join(built)}. Install one that supports it, "
        "from https://pytorch.org/get-started/locally/."
    )


def _covers(code: str, major: int, minor: int) -> bool:
    """`sm_80` runs on 8.0 to 8.9; `compute_80` on 8.0 and all later; `sm_90a` on 9.0 alone."""
    match = re.fullmatch(r"(sm|compute)_(\d+)(\d)([a-z]?)", code)
    if not match:
        return False
    own = int(match[2]), int(match[3])
    if match[4] == "a":
        return own == (major, minor)
    return own <= (major, minor) and (own[0] == major or (match[1] == "compute" and not match[4]))


def _runs_a_kernel(index: int) -> bool:
    try:
        return bool(torch.ones(1, device=f"cuda:{index}").add_(1).item())
    except RuntimeError:
        return False


def gpus_like_the_first() -> list[int]:
    """The CUDA GPUs that work, and are fast at the same precision as the first of them."""
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    usable = {n: fast_precision(f"cuda:{n}") for n in range(count) if not _why_unusable(n)}
    return [index for index, precision in usable.items() if precision == usable[min(usable)]]


def corrupting_device(device: torch.device) -> torch.device:
    """Where images for a model on `device` are corrupted. MPS lacks the float64 of exact counts."""
    return torch.device("cpu") if device.type == "mps" else device


def check_device_for_ranks(name: str) -> None:
    """With several ranks, `cuda` is the GPU that has the rank's number on its machine."""
    if name == "cpu" or (launch := launched()) is None:
        return
    if name != "cuda":
        raise InputError(f"Ranks cannot share --device {name}. Use --device cuda, or cpu.")
    if launch.local_rank >= (count := torch.cuda.device_count()):
        raise InputError(f"This machine has more ranks than GPUs. Use --nproc-per-node {count}.")


def fast_precision(device: str) -> Precision:
    """The narrowest that `device` has instructions for. Where it must be emulated, it is slower."""
    if device.startswith("cuda"):
        generation, _ = torch.cuda.get_device_capability(device)
        return "bfloat16" if generation >= 8 else "float16" if generation == 7 else FLOAT32
    native = device == "cpu" and getattr(torch.cpu, "_is_avx512_bf16_supported", bool)()
    return "bfloat16" if native and torch.backends.mkldnn.is_available() else FLOAT32


@contextmanager
def own_random_numbers(device: torch.device) -> Iterator[None]:
    """Give torch's generators their state back after the block."""
    accelerated = device.type in ("cuda", "mps")
    with torch.random.fork_rng(
        [device] * accelerated, device_type=device.type if accelerated else "cuda"
    ):
        yield


@contextmanager
def seeded(seed: int, device: str) -> Iterator[None]:
    """Seed torch's own generators for a block, and then give the caller's state back."""
    with own_random_numbers(torch.device(device)):
        torch.default_generator.manual_seed(seed)
        if device == "mps":
            torch.mps.manual_seed(seed)
        elif device.startswith("cuda"):
            with torch.cuda.device(device):
                torch.cuda.manual_seed(seed)
        yield
