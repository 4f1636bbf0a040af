"""Check the frames that `estimate_noise` is given, and take a bounded sample of their blocks."""

import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import TYPE_CHECKING, Any, TypeAlias, Union

import numpy as np

from scotopic.corruptions.sensor.arrays import Array, median, to_linear
from scotopic.corruptions.sensor.blocks import SIDE, Blocks, excess_zeros, sample_blocks
from scotopic.errors import InputError
from scotopic.options.sensor import Encoding

if TYPE_CHECKING:
    from torch import Tensor

Frame: TypeAlias = Union["Tensor", np.ndarray[tuple[int, ...], np.dtype[np.generic]]]
Frames: TypeAlias = Frame | Sequence[Frame]

_MOST_FRAMES, _MOST_LARGE_FRAMES = 1024, 32
_MOST_BLOCKS = 160_000
_PATCHES, _PATCH_SIDE = 5, 160


@dataclass(frozen=True)
class Sample:
    """A bounded sample of 8×8 blocks from the frames whose noise is to be estimated.

    `frames` holds each frame's blocks [C, B, 64] as they are stored. `partners` holds the matching
    blocks of each frame's second exposure or clean image, if there are any.
    """

    frames: list[Array]
    partners: list[Array]
    patches: list[Array]  # The luma [H, W] of the first few frames' centres.
    paired: bool  # The partners are second exposures, not clean pictures.
    size: int  # The total number of blocks.
    floor: float
    ceiling: float
    step: float  # The spacing of neighbouring stored values, such as 1/255.
    saturated: float  # The share of values at 0 or 1.

    def blocks(self, encoding: Encoding) -> Blocks:
        """Compute the blocks' statistics, after converting them from `encoding` to linear light.

        If the frames have second exposures or clean images, the scene is subtracted before the
        noise is measured.
        """
        parts, planes = [], 0
        for index, stored in enumerate(self.frames):
            values = noise = to_linear(stored, encoding)
            clipped = self._clipped(stored)
            if self.paired:
                other = to_linear(self.partners[index], encoding)
                values, noise = (values + other) / 2, (values - other) / math.sqrt(2)
                clipped |= self._clipped(self.partners[index])
            elif self.partners:
                clean = to_linear(self.partners[index], encoding)
                noise = values - _match_contrast(clean, values, stored.max(2) < self.ceiling)
            parts.append(Blocks.of(values, noise, clipped, planes))
            planes += len(stored)
        return Blocks.joined(parts)

    def compressed(self) -> bool:
        """Return whether the frames show JPEG artefacts, even if a crop has moved the 8×8 grid."""
        if self.step < 1 / 255:
            return False
        if self._has_jpeg_artefacts(np.concatenate([_luma(part) for part in self.frames])):
            return True
        shifts = list(product(range(SIDE), repeat=2))
        marked = [
            any(
                self._has_jpeg_artefacts(sample_blocks(patch[None, y:, x:], _MOST_BLOCKS)[0])
                for y, x in shifts
            )
            for patch in self.patches
            if min(patch.shape) >= 2 * SIDE
        ]
        return sum(marked) > len(marked) / 2

    def _has_jpeg_artefacts(self, luma: Array) -> bool:
        """Return whether the blocks `luma` [B, 64] have JPEG's excess of zero coefficients."""
        return excess_zeros(luma[~self._clipped(luma)], self.step) > 0.1

    def imbalance(self) -> float:
        """Return the median ratio of the frames' roughness to that of their second exposures.

        Roughness is the mean squared second difference of pixels. Without pairs the result is 1.
        """
        if not self.paired:
            return 1.0
        first, second = (
            np.concatenate(
                [np.square(np.diff(part[..., :SIDE], 2)).mean(2).flatten() for part in parts]
            )
            for parts in (self.frames, self.partners)
        )
        ratios = ((first + 1e-12) / (second + 1e-12))[first + second > 0]
        return median(ratios) if len(ratios) else 1.0

    def _clipped(self, stored: Array) -> Array:
        """Return a mask of the blocks that contain the sample's lowest or highest value."""
        return np.asarray((stored.min(-1) <= self.floor) | (stored.max(-1) >= self.ceiling))


def sample_of(frames: Frames, second: Frames | None, clean: Frames | None) -> Sample:
    """Validate the frames, and sample a bounded number of 8×8 blocks from them.

    `second` holds a second exposure of each frame's scene, and `clean` a noise-free image of it. At
    most one of the two may be given.
    """
    if second is not None and clean is not None:
        raise InputError(
            "second (another exposure of each frame) and clean (a noise-free image of it) cannot "
            "be combined. Give one of them."
        )
    name, others = ("clean", clean) if second is None else ("second", second)
    count = _count("frames", frames)
    if others is not None and _count(name, others) != count:
        raise InputError(
            f"There are {count} frames, but {name} has {len(others)}. Give one for each frame."
        )
    fitting = _MOST_BLOCKS * SIDE**2 // _checked("frames[0]", frames[0]).size if count else 0
    chosen = min(count, _MOST_FRAMES, max(fitting, _MOST_LARGE_FRAMES))
    blocks, partners = [], []
    patches: list[Array] = []
    for index in (turn * count // chosen for turn in range(chosen)):
        frame = _checked(f"frames[{index}]", frames[index])
        other = None if others is None else _checked(f"{name}[{index}]", others[index])
        if other is not None and other.shape != frame.shape:
            raise InputError(
                f"frames[{index}] is {list(frame.shape)}, but {name}[{index}] is "
                f"{list(other.shape)}. The two must match pixel for pixel."
            )
        if min(frame.shape[1:]) < SIDE:
            continue
        # Grey stored as colour has one channel's worth of noise.
        if all(np.array_equal(channel, frame[0]) for channel in frame[1:]):
            frame = frame[:1]
        max_blocks = max(1, _MOST_BLOCKS // (chosen * len(frame)))
        blocks.append(sample_blocks(frame, max_blocks))
        if len(patches) < _PATCHES:
            top, left = (max(0, side - _PATCH_SIDE) // 2 for side in frame.shape[1:])
            centre = frame[:, top : top + _PATCH_SIDE, left : left + _PATCH_SIDE]
            patches.append(_luma(centre.astype(np.float32)))
        if other is not None:
            partners.append(sample_blocks(other[: len(frame)], max_blocks))
    size = sum(part.size for part in blocks) // SIDE**2
    saturated_values = sum(int(((part == 0) | (part == 1)).sum()) for part in blocks)
    return Sample(
        blocks,
        partners,
        patches,
        paired=second is not None,
        size=size,
        floor=min((part.min().item() for part in blocks), default=0),
        ceiling=max((part.max().item() for part in blocks), default=1),
        step=_quantisation_step(blocks),
        saturated=saturated_values / max(1, size * SIDE**2),
    )


def _count(name: str, frames: Any) -> int:
    """Check that the argument `name` is a batch or a sequence of frames, and return its length."""
    expected = f"{name} must be a tensor [N, C, H, W] or a sequence of tensors [C, H, W]"
    if isinstance(frames, np.ndarray) or _is_tensor(frames):
        if frames.ndim != 4:
            raise InputError(
                f"{expected}, not {list(frames.shape)}. For a single frame, pass [frame]."
            )
    elif isinstance(frames, str) or not isinstance(frames, Sequence):
        raise InputError(f"{expected}, not a {type(frames).__name__}. Use torch.as_tensor.")
    return len(frames)


def _checked(name: str, frame: Any) -> Array:
    """Check that `frame` is a float image [C, H, W] in 0..1, and return it as a NumPy array."""
    expected = f"{name} must be a floating-point tensor [C, H, W] with values in 0..1"
    if _is_tensor(frame):
        narrow = frame.is_floating_point() and frame.element_size() < 4  # NumPy has no bfloat16.
        frame = (frame.float() if narrow else frame).detach().cpu().numpy()
    if not isinstance(frame, np.ndarray):
        raise InputError(f"{expected}, not a {type(frame).__name__}. Use torch.as_tensor.")
    if frame.dtype.kind != "f":
        raise InputError(f"{expected}, not {frame.dtype}. Divide by the white level, such as 255.")
    if frame.ndim != 3 or 0 in frame.shape:
        raise InputError(f"{expected}, not {list(frame.shape)}. A grey frame is [1, H, W].")
    if frame.shape[2] <= 4 < min(frame.shape[:2]):
        raise InputError(
            f"{expected}, but {list(frame.shape)} seems to have its channels last. "
            "Use permute to put them first."
        )
    least, most = frame.min(), frame.max()
    if not 0 <= least <= most <= 1:
        raise InputError(
            f"{expected}, but its values run from {least:g} to {most:g}. "
            "Estimate the noise before you normalise the frames, and replace any NaN."
        )
    return frame


def _is_tensor(value: object) -> bool:
    """Return whether `value` is a torch tensor, without importing torch."""
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def _luma(values: Array) -> Array:
    """Return the luma of RGB `values` [C, ...], or else their first channel.

    This is the plane that JPEG stores at full resolution.
    """
    if len(values) != 3:
        return np.asarray(values[0])
    return np.asarray(0.299 * values[0] + 0.587 * values[1] + 0.114 * values[2])


def _quantisation_step(frames: list[Array]) -> float:
    """Infer the spacing of the stored values, from the lowest of 8, 10, 12 or 16 bits that fits."""
    if frames:
        values = np.concatenate(
            [part[0, :: max(1, part.shape[1] // 8)].flatten() for part in frames]
        )
        for bits in (8, 10, 12):
            codes = values * (2**bits - 1)
            if np.abs(codes - codes.round()).max() < 1e-2:
                return float(1 / (2**bits - 1))
    return 1 / 65535


def _match_contrast(clean: Array, values: Array, trusted: Array) -> Array:
    """Return a copy of the blocks `clean`, with each channel scaled to the contrast of `values`.

    Both are [C, B, 64]. The scale is fitted to the means of the blocks that the mask `trusted`
    [C, B] selects. An offset would not affect the measured frequency bands, so none is fitted.
    """
    counts = trusted.sum(1, np.float32, keepdims=True).clip(min=1)
    x, y = (part.mean(2) * trusted for part in (clean, values))
    x, y = ((means - means.sum(1, keepdims=True) / counts) * trusted for means in (x, y))
    slopes = (x * y).sum(1) / np.square(x).sum(1).clip(min=1e-12)
    return np.asarray(clean * slopes[:, None, None])
