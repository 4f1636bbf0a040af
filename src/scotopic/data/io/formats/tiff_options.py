"""The type of the options with which tifffile writes an image."""

from typing import Any, TypedDict

from numpy.typing import NDArray

Ratio = tuple[int, int]  # A numerator and a denominator.


class TiffOptions(TypedDict, total=False):
    """Keyword arguments of `tifffile.TiffWriter.write`."""

    photometric: str
    planarconfig: str
    resolution: tuple[float | Ratio, float | Ratio]  # Pixels per unit, across and down.
    resolutionunit: int | str
    software: bool
    metadata: dict[str, Any]  # Whatever the source file held, with the output's `axes`.
    # Each tag's code, type, count and value, and whether only the first page has it.
    extratags: list[tuple[int, str, int, NDArray[Any], bool]]
