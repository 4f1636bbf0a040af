"""Choose the device, and seed it."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from scotopic.errors import InputError, suggest


def choose_device(name: str) -> str:
    """`name` if this machine has that device; for `auto`, the best that it has."""
    count = torch.cuda.device_count() if name != "cpu" and torch.cuda.is_available() else 0
    if name in ("auto", "cpu"):
        return "cuda" if count else "cpu"
    match = re.fullmatch(r"cuda(?::(0|[1-9][0-9]*))?", name)
    if not match:
        raise InputError(f"--device cannot be {name!r}. {suggest(name, ['auto', 'cpu', 'cuda'])}")
    if not count:
        why = "finds no GPU" if torch.version.cuda else "was built without CUDA, so sees no GPU"
        raise InputError(f"--device {name} needs a GPU, and this PyTorch {why}. Use --device cpu.")
    if int(match[1] or 0) >= count:
        raise InputError(f"--device {name} does not exist. The last GPU is cuda:{count - 1}.")
    return name


@contextmanager
def seeded(seed: int, device: str) -> Iterator[None]:
    """Seed torch's own generators for a block, and then give the caller's state back."""
    gpus = [] if device == "cpu" else [torch.device(device)]
    with torch.random.fork_rng(gpus):
        torch.default_generator.manual_seed(seed)
        for gpu in gpus:
            with torch.cuda.device(gpu):
                torch.cuda.manual_seed(seed)
        yield
