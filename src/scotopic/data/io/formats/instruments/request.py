"""What the user says about how to read an instrument's file."""

from typing import NamedTuple

from scotopic.data.io.formats.hyperstack import tiff_axes
from scotopic.data.pixels.axes import letters_of_shape


class Request(NamedTuple):
    axes: str | None = None
    override: bool = True  # Whether `axes` also replace those that the file names.
    dataset: str | None = None  # The name of an array in an HDF5 file.

    def axes_of(self, shape: tuple[int, ...], named: str | None) -> str:
        """Choose the axes of a stored array, in tifffile's letters. `named` are the file's own."""
        overridden = self.override and len(self.axes or "") == len(shape)
        return named if named and not overridden else tiff_axes(letters_of_shape(shape, self.axes))

    def named_planes(self, letters: str) -> str:
        """Name the unknown axes, Q, of an image that ends with its rows and columns."""
        fits = self.axes and len(self.axes) == len(letters) and self.axes.endswith("YX")
        return self.axes if self.axes and fits and "Q" in letters else letters
