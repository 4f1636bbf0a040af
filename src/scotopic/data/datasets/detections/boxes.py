"""What the files of all detectors have in common."""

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

EMPTY = "empty"
_ANIMAL = "animal"

Top = Sequence[tuple[str, float]]  # The likeliest labels, with their confidences.


class Detection(NamedTuple):
    """A box, or a frame that has none. The `origin` of its `file` is its place in the document."""

    file: ImageFile
    category: str
    confidence: float


class DetectionsFile(ABC):
    """A detector's output."""

    suffix = ".json"  # It is empty for a folder.
    usual_threshold: float = 0  # Boxes with less confidence are passed over.

    def __init__(self, path: Path, context: LoadContext) -> None:
        self.path, self._context = path, context
        self.root = path.parent  # Where the images' paths start.

    @property
    @abstractmethod
    def categories(self) -> Collection[str]: ...

    @abstractmethod
    def detections(
        self, threshold: float, on_failure: Callable[[str], None]
    ) -> Iterator[Detection]:
        """Yield each box that reaches the `threshold`, and each frame that has no such box."""

    @abstractmethod
    def labelled(self, labels: Mapping[str, Top], classes: Sequence[str]) -> dict[str, str]:
        """Return the output with the `labels`, which are by the `origin` of each detection.

        It is the text of each file in a folder by its name, or of a single file under "".
        """

    def cells(self, field: str) -> dict[str, str]:
        """Return the value that each image has in `field`, by its path."""
        raise InputError(f"{self.path} has no fields for its images. Drop --burst-column.")

    def categories_to_label(self, asked: Sequence[str], classes: Collection[str]) -> set[str]:
        """Choose the categories whose boxes a model with these `classes` should label.

        A detector of animals also finds people and vehicles, which a model of species would call
        some animal.
        """
        for name in asked:
            if name not in self.categories:
                advice = suggest(name, list(self.categories))
                raise InputError(f"{self.path} has no category {quoted(name)}. {advice}")
        if asked or _ANIMAL not in map(str.casefold, self.categories):
            return {*(asked or self.categories)}
        known = {name.casefold() for name in (_ANIMAL, *classes)}
        return {name for name in self.categories if name.casefold() in known}

    def _document(self) -> Any:
        """Parse the file as it is, with all the fields that the format does not require."""
        return json.loads(read_text(self.path, self._context))

    def _located(self, names: Sequence[str]) -> list[str]:
        """Find the files that `names` stand for. A missing one keeps its path, to be named."""
        finder = finder_for(Table(self.path, (), (), ()), names, self._context.options.image_root)
        self.root = finder.root
        found = {name: finder(name) for name in dict.fromkeys(names)}
        if names and not any(found.values()):
            raise InputError(
                f"None of the images in {self.path} exists: {quoted(names[0])} is not in "
                f"{finder.root.absolute()}. Give --image-root the folder that the detector ran on."
            )
        return [found[name] or str(finder.root / name) for name in names]
