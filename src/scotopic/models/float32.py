"""Make float32 convolutions on a GPU use full float32 precision."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch


@contextmanager
def without_tf32() -> Iterator[None]:
    """Turn off TF32 in cuDNN inside the block, and restore the caller's setting afterwards.

    On Ampere and later GPUs, cuDNN rounds the inputs of float32 convolutions to TF32, whose ten
    bits of mantissa lose the detail of a high-bit-depth image. This also works as a decorator.
    """
    cudnn = torch.backends.cudnn
    try:
        allowed = cudnn.is_available() and cudnn.allow_tf32
    except RuntimeError:  # The caller has chosen a precision for each kind of layer.
        allowed = False
    if allowed:
        cudnn.allow_tf32 = False
    try:
        yield
    finally:
        if allowed:
            cudnn.allow_tf32 = True
