"""Write an image losslessly, so that `decode` gives the same pixels back."""

import io
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import imagecodecs
import numpy as np
import tifffile
from torch import Tensor

from scotopic.data.pixels.arrays import Pixels
from scotopic.errors import InputError

LOSSLESS_SUFFIXES = (".png", ".tif", ".tiff", ".npy")

_MAY_GIVE_FLOATS = (".dng", ".pgm", ".pnm", ".ppm")
_TYPES = {0: "f4", 7: "i1", 8: "u1", 15: "i2", 16: "u2", 31: "i4", 32: "u4"}


def written_bits(bits: int) -> int:
    """Return the bit depth in which to write an image of depth `bits`. 0 stands for float32.

    A depth that matches a NumPy type is kept. Any other is rounded up to 8 or 16 bits, or becomes
    float32 if it is above 16.
    """
    return bits if bits in _TYPES else 0 if bits > 16 else 8 if bits < 8 else 16


def lossless_names(names: Sequence[Path], suffixes: Sequence[str] | None = None) -> list[Path]:
    """Return output paths for `names`, with suffixes of lossless formats and without collisions.

    `suffixes` gives the new suffix of each name. By default, JPEG and similar files become PNG, and
    raw and PNM files become TIFF. If `a.jpg` would collide with `a.png`, it becomes `a.jpg.png`.
    """
    if suffixes is None:
        suffixes = [_lossless_suffix(name.suffix) for name in names]
    short = [name.with_suffix(suffix) for name, suffix in zip(names, suffixes, strict=True)]
    taken = Counter(str(name).casefold() for name in short)
    result = []
    for old, new, suffix in zip(names, short, suffixes, strict=True):
        if new != old and taken[str(new).casefold()] > 1:
            new = old.with_name(old.name + suffix)
            while taken[str(new).casefold()]:
                new = new.with_name(new.name + suffix)
            taken[str(new).casefold()] += 1
        result.append(new)
    return result


def _lossless_suffix(suffix: str) -> str:
    """Return `suffix` if its format is lossless, or else ".tif" or ".png" as a replacement."""
    if suffix.lower() in LOSSLESS_SUFFIXES:
        return suffix
    return ".tif" if suffix.lower() in _MAY_GIVE_FLOATS else ".png"


def check_holds(path: Path, channels: int, bits: int) -> None:
    """Raise `InputError` unless the format of `path` can store such an image without loss.

    The image has this many `channels` and the bit depth `bits`, which is 0 for floats. The format
    is judged by the suffix.
    """
    if path.suffix.lower() not in LOSSLESS_SUFFIXES:
        raise InputError(
            f"{path} is not in a lossless format, which keeps every pixel. "
            "Name a .png, .tif or .npy file."
        )
    if path.suffix.lower() == ".png" and (channels not in (1, 3) or bits not in (8, 16)):
        kind = f"{channels} channels" if bits in (8, 16) else f"{np.dtype(_TYPES[bits])} values"
        raise InputError(f"{path} cannot hold {kind}. Name a .tif or .npy file.")


def quantised(image: Tensor, bits: int) -> Pixels:
    """Convert an `image` in 0..1 to integers of depth `bits`. With 0 bits, keep the floats.

    This is the inverse of `to_unit`. `bits` must be a result of `written_bits`.
    """
    if bits == 0:
        return np.asarray(image.numpy())
    return np.asarray((image.double() * (2**bits - 1)).round_().numpy(), _TYPES[bits])


def encoded(pixels: Pixels, suffix: str, *, channels_first: bool = False) -> bytes:
    """Encode `pixels` [C, H, W] as the bytes of a PNG, `.npy` or TIFF file, chosen by `suffix`.

    `channels_first` keeps the order [C, H, W] in an `.npy` file. Otherwise channels come last.
    """
    plain = (pixels[0] if len(pixels) == 1 else pixels.transpose(1, 2, 0)).copy(order="C")
    if suffix.lower() == ".png":
        return bytes(imagecodecs.png_encode(plain))
    file = io.BytesIO()
    if suffix.lower() == ".npy":
        np.save(file, pixels if channels_first else plain)
    else:
        tifffile.imwrite(
            file,
            plain,
            photometric="rgb" if len(pixels) == 3 else "minisblack",
            planarconfig="contig" if len(pixels) > 1 else None,
            compression="zlib",
        )
    return file.getvalue()
