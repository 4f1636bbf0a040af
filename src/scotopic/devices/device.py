"""Choose a device, find its fastest precision, and seed its random number generators."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import torch

from scotopic.errors import InputError, suggest
from scotopic.options.process import distributed_launch
from scotopic.options.train import FLOAT32, Precision

log = logging.getLogger(__name__)

_NAMES = ("auto", "cpu", "cuda", "mps")


def choose_device(name: str) -> str:
    """Resolve the option --device to the name of a usable device, or raise InputError.

    `auto` gives a working CUDA GPU if there is one, and otherwise the CPU.
    """
    count = torch.cuda.device_count() if name != "cpu" and torch.cuda.is_available() else 0
    if name in ("auto", "cpu"):
        return _first_usable_device(count) if count else "cpu"
    if name == "mps":
        if not torch.backends.mps.is_available():
            raise InputError(
                "--device mps needs an Apple GPU, and this PyTorch finds none. Use --device cpu."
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
    if reason := _why_unusable(int(match[1] or _default_gpu_index(count))):
        raise InputError(f"--device {name} cannot be used. {reason} Or use --device cpu.")
    return name


def _default_gpu_index(count: int) -> int:
    """Return the index of the GPU that plain `cuda` means: this process's local rank, or 0.

    The index is capped at the last of the `count` GPUs. `check_device_for_ranks` reports the error
    if there are more processes than GPUs.
    """
    return min(launch.local_rank, count - 1) if (launch := distributed_launch()) else 0


def _first_usable_device(count: int) -> str:
    """Return the default GPU if it works. Otherwise log why, and return another GPU or the CPU."""
    if not (reason := _why_unusable(_default_gpu_index(count))):
        return "cuda"
    others = () if distributed_launch() else range(1, count)
    device = next((f"cuda:{index}" for index in others if not _why_unusable(index)), "cpu")
    _log_once(f"Running on {'the CPU' if device == 'cpu' else device}. {reason}")
    return device


@cache
def _log_once(message: str) -> None:
    """Log `message`, unless this process has logged it before."""
    log.info(message)


def _why_unusable(index: int) -> str:
    """Explain why PyTorch has no kernels for the GPU `index`, or return "" if it has them.

    ROCm builds name their architectures differently, and are not checked.
    """
    built = torch.cuda.get_arch_list() if torch.version.cuda else []
    if not built:
        return ""
    major, minor = torch.cuda.get_device_capability(index)
    # A trial kernel permanently takes GPU memory, so it runs only if the list has no match.
    if any(_architecture_supports(code, major, minor) for code in built) or _runs_a_kernel(index):
        return ""
    return (
        f"The GPU cuda:{index} ({torch.cuda.get_device_name(index)}) is sm_{major}{minor}, and "
        f"this PyTorch has kernels only for {', '.join(built)}. Install one that supports it, "
        "from https://pytorch.org/get-started/locally/."
    )


def _architecture_supports(code: str, major: int, minor: int) -> bool:
    """Return whether kernels built for `code` run on a GPU of compute capability major.minor.

    `sm_80` runs on 8.0 to 8.9, `compute_80` on 8.0 and all later versions, and `sm_90a` only on
    9.0.
    """
    match = re.fullmatch(r"(sm|compute)_(\d+)(\d)([a-z]?)", code)
    if not match:
        return False
    built_for = int(match[2]), int(match[3])
    if match[4] == "a":
        return built_for == (major, minor)
    return built_for <= (major, minor) and (
        built_for[0] == major or (match[1] == "compute" and not match[4])
    )


def _runs_a_kernel(index: int) -> bool:
    """Try a tiny computation on the GPU `index`, and return whether it succeeded."""
    try:
        return bool(torch.ones(1, device=f"cuda:{index}").add_(1).item())
    except RuntimeError:
        return False


def compatible_gpus() -> list[int]:
    """List the usable CUDA GPUs, by index, whose fastest precision matches the first one's."""
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    usable = {n: fast_precision(f"cuda:{n}") for n in range(count) if not _why_unusable(n)}
    return [index for index, precision in usable.items() if precision == usable[min(usable)]]


def device_for_corruption(device: torch.device) -> torch.device:
    """Return the device on which to corrupt images for a model on `device`.

    It is the same device, except that MPS falls back to the CPU: exact photon counts need float64,
    which MPS lacks.
    """
    return torch.device("cpu") if device.type == "mps" else device


def check_device_for_ranks(name: str) -> None:
    """Raise InputError if the processes of a distributed run cannot each have their own GPU.

    With `cuda`, each process uses the GPU whose index is its local rank. `cpu` is always allowed.
    """
    if name == "cpu" or (launch := distributed_launch()) is None:
        return
    if name != "cuda":
        raise InputError(
            f"Ranks cannot share --device {name}: each process needs its own GPU. "
            "Use --device cuda, or cpu."
        )
    if launch.local_rank >= (count := torch.cuda.device_count()):
        raise InputError(
            "This machine has more ranks than GPUs, and each process needs its own GPU. "
            f"Use --nproc-per-node {count}."
        )


def fast_precision(device: str) -> Precision:
    """Return the fastest precision for `device`: bfloat16, float16 or float32.

    A 16-bit type is chosen only if the hardware supports it, since an emulated one is slower.
    """
    if device.startswith("cuda"):
        generation, _ = torch.cuda.get_device_capability(device)
        return "bfloat16" if generation >= 8 else "float16" if generation == 7 else FLOAT32
    native = device == "cpu" and getattr(torch.cpu, "_is_avx512_bf16_supported", bool)()
    return "bfloat16" if native and torch.backends.mkldnn.is_available() else FLOAT32


@contextmanager
def preserve_random_state(device: torch.device) -> Iterator[None]:
    """Restore the state of torch's generators for the CPU and `device` when the block ends."""
    accelerated = device.type in ("cuda", "mps")
    with torch.random.fork_rng(
        [device] if accelerated else [], device_type=device.type if accelerated else "cuda"
    ):
        yield


@contextmanager
def seeded(seed: int, device: str) -> Iterator[None]:
    """Seed torch's global generators inside the block, and restore their state afterwards."""
    with preserve_random_state(torch.device(device)):
        torch.default_generator.manual_seed(seed)
        if device == "mps":
            torch.mps.manual_seed(seed)
        elif device.startswith("cuda"):
            with torch.cuda.device(device):
                torch.cuda.manual_seed(seed)
        yield
