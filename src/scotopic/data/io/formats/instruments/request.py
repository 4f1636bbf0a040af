"""The user's options for reading an instrument's file."""

from typing import NamedTuple

from scotopic.data.io.formats.hyperstack import tiff_axes
from scotopic.data.pixels.axes import letters_of_shape


class Request(NamedTuple):
    """The user's options for reading an instrument's file: its axes and the HDF5 array to use."""

    axes: str | None = None
    override: bool = True  # Whether `axes` also replace those that the file names.
    dataset: str | None = None  # The name of an array in an HDF5 file.

    def axes_of(self, shape: tuple[int, ...], named: str | None) -> str:
        """Return the axes of a stored array of `shape`, in tifffile's letters.

        `named` are the axes that the file names, if any. They are used unless the user's axes
        override them. Without either, the axes are inferred from the shape.
        """
        overridden = self.override and len(self.axes or "") == len(shape)
        return named if named and not overridden else tiff_axes(letters_of_shape(shape, self.axes))

    def named_planes(self, letters: str) -> str:
        """Return the user's axes in place of `letters`, if those contain an unknown axis, Q.

        The user's axes must have the same length and end in YX. Otherwise `letters` are returned.
        """
        fits = self.axes and len(self.axes) == len(letters) and self.axes.endswith("YX")
        return self.axes if self.axes and fits and "Q" in letters else letters
