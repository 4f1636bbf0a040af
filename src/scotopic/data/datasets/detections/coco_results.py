"""Read and write COCO results: a list of detected boxes, each with an image id and a score."""

import json
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path

from scotopic.data.context import LoadContext
from scotopic.data.datasets.annotations.checked import Entry, read_checked
from scotopic.data.datasets.annotations.coco import FORM, is_coco
from scotopic.data.datasets.detections.boxes import EMPTY, Detection, DetectionsFile, TopLabels
from scotopic.data.datasets.manifests.files import ends_of
from scotopic.data.datasets.manifests.sizes import Frame, read_frame_sizes
from scotopic.data.io.formats.decode import Box, ImageFile
from scotopic.errors import InputError, abbreviated_list


class _Result(Entry):
    """One detected box in a COCO results file."""

    image_id: str
    category_id: str
    bbox: tuple[float, float, float, float]  # Left, top, width and height, in pixels.
    score: float
    file_name: str | None = None  # Ultralytics adds it.


class _Image(Entry):
    id: str
    file_name: str


class _Category(Entry):
    id: int
    name: str


class _Index(Entry):
    """The COCO annotation file that defines the image and category ids used in the results."""

    images: Sequence[_Image] = ()
    categories: Sequence[_Category] = ()


class CocoResultsFile(DetectionsFile):
    """A detector's output in the COCO results format."""

    def __init__(self, path: Path, context: LoadContext) -> None:
        super().__init__(path, context)
        self._results = read_checked(path, list[_Result], "a list of COCO results", context)
        self._index = self._read_index()
        names = {box.image_id: box.file_name or box.image_id for box in self._results}
        names |= {image.id: image.file_name for image in self._index.images}
        if not names:
            raise InputError(
                f"{path} is an empty list: the detector found no boxes, and the file names no "
                "images. Lower the detector's threshold, or give the folder of images instead."
            )
        self._paths = dict(zip(names, self._located([*names.values()]), strict=True))
        self._categories = {box.category_id: box.category_id for box in self._results}
        self._categories |= {str(entry.id): entry.name for entry in self._index.categories}

    def _read_index(self) -> _Index:
        """Read the annotation file beside the results that lists all of their images.

        Return an empty index if there is no such file.
        """
        wanted, indexes = {box.image_id: box.file_name for box in self._results}, {}
        for file in sorted(self.path.parent.glob("*.json")):
            if file != self.path and is_coco(file.name, ends_of(file)):
                index = read_checked(file, _Index, FORM, self._context)
                listed = {image.id: image.file_name for image in index.images}
                if all(_names_match(name, listed.get(image)) for image, name in wanted.items()):
                    indexes[file.name] = index
        if len(indexes) > 1:
            raise InputError(
                f"The ids in {self.path} fit several annotation files: "
                f"{abbreviated_list(indexes)}. Put it in a folder with the right one alone, and "
                "give --image-root."
            )
        name, index = indexes.popitem() if indexes else ("", _Index())
        if name or not all(wanted.values()):
            meaning = f"those of {name}" if name else "taken for the names of files"
            self._context.choices.append(f"The image ids in {self.path.name} are {meaning}.")
        return index

    @property
    def categories(self) -> Collection[str]:
        """Return the names of the detector's categories, or their ids where no name is known."""
        return self._categories.values()

    def detections(
        self, threshold: float, on_failure: Callable[[str], None]
    ) -> Iterator[Detection]:
        """Yield each box that scores at least `threshold`, and each image without such a box.

        Boxes are clipped to their images. `on_failure` is called with a message for each missing
        image, and for each box that has no area inside its image.
        """
        by_image = {image: list[tuple[int, _Result]]() for image in self._paths}
        for index, box in enumerate(self._results):
            by_image[box.image_id].append((index, box))
        for image, boxes in by_image.items():
            if not Path(path := self._paths[image]).is_file():
                on_failure(f"{path}, which {self.path.name} lists, does not exist.")
                continue
            if not (kept := [(index, box) for index, box in boxes if box.score >= threshold]):
                best = max((box.score for _, box in boxes), default=0)
                yield Detection(ImageFile(path), EMPTY, 1 - best)
            frame = read_frame_sizes([path], self._context.options.axes).get(path) if kept else None
            for index, box in kept:
                file = ImageFile(path, _clip_to_frame(box, frame), self._origin(index))
                if file.box:
                    yield Detection(file, self._categories[box.category_id], box.score)
                else:
                    on_failure(f"{file} has a box outside the frame, or without area.")

    def labelled(self, labels: Mapping[str, TopLabels], classes: Sequence[str]) -> dict[str, str]:
        """Return the results as JSON text, with predicted labels in place of the categories.

        The text is under the key "". `labels` are keyed by each box's `origin`, and `classes` are
        the classifier's classes. The detector's category is kept as `detector_category_id`. A box
        without a label gets the category -1.
        """
        ids = {entry.name: entry.id for entry in self._index.categories}
        for name in [*classes, *(top[0][0] for top in labels.values())]:
            ids.setdefault(name, max(ids.values(), default=0) + 1)
        results = self._document()
        for index, box in enumerate(results):
            box.setdefault("detector_category_id", box["category_id"])
            name, confidence = labels.get(self._origin(index), [("", 0)])[0]
            box["category_id"] = ids.get(name, -1)
            box |= {"category_name": name, "category_score": round(confidence, 4)}
        return {"": json.dumps(results)}

    def _origin(self, index: int) -> str:
        """Return the key that identifies the box at `index` in the results."""
        return f"{self.path.name}, [{index}]"


def _names_match(result_name: str | None, listed_name: str | None) -> bool:
    """Return whether an annotation file lists an image under the name that the results give it.

    `listed_name` is None if the annotation file lacks the image. `result_name` is None if the
    results give no name, and then any name matches.
    """
    return listed_name is not None and (
        not result_name or Path(result_name).name == Path(listed_name).name
    )


def _clip_to_frame(result: _Result, frame: Frame | None) -> Box | None:
    """Clip a detected box to its image, and return None if no area remains."""
    left, top, width, height = result.bbox
    right, bottom = left + width, top + height
    if frame:  # Otherwise the file cannot be read, and decoding will say why.
        right, bottom = min(right, frame.width), min(bottom, frame.height)
    box = Box(max(left, 0), max(top, 0), right, bottom)
    return box if box.left < box.right and box.top < box.bottom else None
