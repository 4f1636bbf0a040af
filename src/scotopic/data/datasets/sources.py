"""Turn the data that the user passed into decoded splits with a reproducible order."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scotopic.data.context import LoadContext
from scotopic.data.datasets.dataset import ImageDataset
from scotopic.data.datasets.groups import with_severity
from scotopic.data.datasets.layouts import Data, list_data
from scotopic.data.datasets.layouts.listing import Listing, Listings
from scotopic.data.datasets.provenance import adopt_provenance
from scotopic.data.io.store import Store, build_store, failures, read_headers
from scotopic.data.names import SPLITS, sorted_names
from scotopic.data.pixels.arrays import Shape
from scotopic.data.pixels.resizing import choose_shape
from scotopic.data.pixels.windows import Proportions, proportions_of
from scotopic.errors import InputError, abbreviated_list

_MOST_NAMED = 100  # An error message lists at most this many unusable files.


@dataclass(frozen=True)
class Source:
    """A data source whose images have been listed but not yet decoded.

    Listing is quick. Decoding waits until `read` is called with the shape to resize the images to.
    """

    layout: str
    listings: Listings
    context: LoadContext
    # The training images' aspect ratios. An image with another aspect ratio is covered by several
    # crops (windows).
    proportions: Proportions | None = None
    # Converts a decoded split's labels to the targets that the task needs.
    with_targets: Callable[[ImageDataset], ImageDataset] = lambda dataset: dataset
    _headers: dict[str, NDArray[Any]] = field(default_factory=dict)

    @classmethod
    def of(cls, data: Data, context: LoadContext) -> "Source":
        """Detect the layout of `data` and list the images of its splits.

        For data that `scotopic corrupt` wrote, this also updates `context.options` from the
        manifest.
        """
        layout, listed = list_data(data, context)
        listings = {name: with_severity(listed[name], context) for name in SPLITS if name in listed}
        adopt_provenance(listings.values(), context)
        return cls(layout, listings, context)

    def headers(self, name: str) -> NDArray[Any]:
        """Return the image headers of the split `name`, which are read once and then cached."""
        if name not in self._headers:
            self._headers[name] = read_headers(self.listings[name].images, self.context)
        return self._headers[name]

    def suggested_shape(self, name: str = "train") -> Shape:
        """Choose the shape (C, H, W) to resize images to, from those of the split `name`.

        The user's image size, if one was given, sets the height and width.
        """
        headers = self.headers(name)
        if not headers["usable"].any():
            reasons = failures(self.listings[name].images, np.arange(len(headers)), (3, 1, 1))
            raise InputError(format_failures(reasons))
        return choose_shape(headers["shape"][headers["usable"]], self.context.options.size)

    def keeping_proportions(self) -> "Source":
        """Return a copy that crops, instead of stretching, images of an unusual aspect ratio.

        The usual range is measured from the training images. The source is returned unchanged if
        the user has turned `keep_proportions` off.
        """
        if self.context.options.keep_proportions is False:
            return self
        headers = self.headers("train")
        return replace(self, proportions=proportions_of(headers["shape"][headers["usable"]]))

    def read(self, shape: Shape, *names: str) -> dict[str, ImageDataset]:
        """Decode the splits `names`, or all splits, at `shape`, and return them by name.

        All files that cannot be used are reported together in one error. With `--skip-unreadable`,
        they are left out with a warning instead.
        """
        stores = {
            name: build_store(
                self.listings[name].images,
                self.headers(name),
                shape,
                self.context,
                self.proportions,
            )
            for name in names or self.listings
        }
        reasons = {file: why for store in stores.values() for file, why in store.failures().items()}
        count = sum(int((~store.facts["usable"]).sum()) for store in stores.values())
        skip_or_refuse(reasons, count, self.context)
        splits = {
            name: sorted_dataset(self.listings[name], store) for name, store in stores.items()
        }
        if empty := [name for name, split in splits.items() if not len(split)]:
            raise InputError(f"No {empty[0]} image can be used.\n{format_failures(reasons)}")
        return {name: self.with_targets(split) for name, split in splits.items()}


def skip_or_refuse(reasons: dict[str, str], count: int, context: LoadContext) -> None:
    """Raise an error about unusable images, or only warn if `--skip-unreadable` was given.

    `reasons` maps each file to why it cannot be used, and `count` is the number of images affected.
    """
    if reasons and not context.options.skip_unreadable:
        raise InputError(
            f"{format_failures(reasons)}\nTo go on without these, add --skip-unreadable."
        )
    if reasons:
        noun = "images" if count > 1 else "image"
        message = f"Skipped {count:,} unreadable {noun}: {abbreviated_list(reasons)}."
        context.note("unreadable", message, "Run scotopic inspect on the data to see why.", reasons)


def format_failures(reasons: dict[str, str]) -> str:
    """Join the distinct messages in `reasons` into one text, shortened if there are many."""
    lines = list(dict.fromkeys(reasons.values()))
    if len(lines) > _MOST_NAMED:
        rest = f"And {len(lines) - _MOST_NAMED:,} more: scotopic inspect --json lists them all."
        lines = [*lines[:_MOST_NAMED], rest]
    return "\n".join(lines)


def sorted_dataset(listing: Listing, store: Store) -> ImageDataset:
    """Build a dataset of the usable images, sorted by class name and then by pixel hash.

    Splits, batches and noise all follow from this order, so they are the same whichever layout
    holds the images, and however its files are named or its rows sorted.
    """
    classes = sorted_names(listing.classes)
    index = {name: label for label, name in enumerate(classes)}
    labels = np.array([index[name] for name in listing.classes])[listing.labels]
    rows = np.lexsort((store.facts["digest"], labels))
    rows = rows[store.facts["usable"][rows]]
    columns = {name: values[rows] for name, values in listing.columns.items()}
    return ImageDataset(store, rows, labels[rows].astype(np.int64), classes, columns)
