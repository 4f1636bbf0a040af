"""The interface that the readers of all object detectors' output formats share."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from scotopic.data.context import LoadContext
from scotopic.data.datasets.manifests.files import read_text
from scotopic.data.datasets.manifests.paths import finder_for
from scotopic.data.datasets.manifests.table import Table, quoted
from scotopic.data.io.formats.decode import ImageFile
from scotopic.errors import InputError, suggest

EMPTY = "empty"  # The category of an image in which nothing was detected.
_ANIMAL = "animal"

TopLabels = Sequence[tuple[str, float]]  # The likeliest labels, with their confidences.


class Detection(NamedTuple):
    """A detected box, or an image in which nothing was detected.

    `file.origin` gives the box's location in the detector's output, and serves as its key. An image
    without detections has no box, and the category "empty". Its confidence is 1 minus that of its
    best rejected box.
    """

    file: ImageFile
    category: str
    confidence: float


class DetectionsFile(ABC):
    """The base class for reading an object detector's output and adding labels to it."""

    suffix = ".json"  # The suffix of the output file, or "" if the format is a folder.
    usual_threshold: float = 0  # By default, boxes with a lower confidence are ignored.

    def __init__(self, path: Path, context: LoadContext) -> None:
        self.path, self._context = path, context
        self.root = path.parent  # The folder that the image paths are relative to.

    @property
    @abstractmethod
    def categories(self) -> Collection[str]:
        """Return the names of the detector's categories."""

    @abstractmethod
    def detections(
        self, threshold: float, on_failure: Callable[[str], None]
    ) -> Iterator[Detection]:
        """Yield each box whose confidence reaches `threshold`, and each image without such a box.

        `on_failure` is called with a message for each image or box that cannot be used.
        """

    @abstractmethod
    def labelled(self, labels: Mapping[str, TopLabels], classes: Sequence[str]) -> dict[str, str]:
        """Return the detector's output in its own format, with a classifier's `labels` added.

        `labels` are keyed by the `origin` of each detection's file, and `classes` are the
        classifier's classes. The result maps each output file's name to its text. A format with a
        single file uses the name "".
        """

    def cells(self, field: str) -> dict[str, str]:
        """Return the value of the per-image `field` in the detector's output, by image path.

        This default raises `InputError`. Formats that have such fields override it.
        """
        raise InputError(f"{self.path} has no fields for its images. Drop --burst-column.")

    def categories_to_label(self, requested: Sequence[str], classes: Collection[str]) -> set[str]:
        """Choose the categories whose boxes a model with these `classes` should label.

        The `requested` categories are used if there are any. Otherwise, if the detector has an
        `animal` category, only that and the categories named like a class are used: such a detector
        also finds people and vehicles, which a species classifier would label as some animal. For
        other detectors, all categories are used.
        """
        for name in requested:
            if name not in self.categories:
                advice = suggest(name, list(self.categories))
                raise InputError(f"{self.path} has no category {quoted(name)}. {advice}")
        if requested or _ANIMAL not in map(str.casefold, self.categories):
            return {*(requested or self.categories)}
        known = {name.casefold() for name in (_ANIMAL, *classes)}
        return {name for name in self.categories if name.casefold() in known}

    def _document(self) -> Any:
        """Parse the file as plain JSON, keeping the fields that the format does not require."""
        return json.loads(read_text(self.path, self._context))

    def _located(self, names: Sequence[str]) -> list[str]:
        """Resolve image `names` to paths, and set `root` to the folder that they start from.

        A missing file keeps its expected path, so that it can be reported later.
        """
        finder = finder_for(Table(self.path, (), (), ()), names, self._context.options.image_root)
        self.root = finder.root
        resolved = {name: finder(name) for name in dict.fromkeys(names)}
        if names and not any(resolved.values()):
            raise InputError(
                f"None of the images in {self.path} exists: {quoted(names[0])} is not in "
                f"{finder.root.absolute()}. Give --image-root the folder that the detector ran on."
            )
        return [resolved[name] or str(finder.root / name) for name in names]
