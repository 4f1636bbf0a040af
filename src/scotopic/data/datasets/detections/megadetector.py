"""Read and write MegaDetector's batch output, which Timelapse, AddaxAI and SpeciesNet also use."""

import json
import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from itertools import count
from pathlib import Path

from pydantic import ConfigDict, Field

from scotopic.data.context import LoadContext
from scotopic.data.datasets.annotations.checked import Entry, read_checked
from scotopic.data.datasets.detections.boxes import EMPTY, Detection, DetectionsFile, TopLabels
from scotopic.data.datasets.manifests.geometry import clipped
from scotopic.data.datasets.manifests.table import quoted
from scotopic.data.io.formats.decode import Box, ImageFile
from scotopic.errors import InputError

_NAMES, _DESCRIPTIONS = "classification_categories", "classification_category_descriptions"


class _Box(Entry):
    category: str
    conf: float
    # Left, top, width and height, as fractions of the image's sides.
    bbox: tuple[float, float, float, float]
    frame_number: int | None = Field(None, ge=0)


class _Image(Entry):
    model_config = ConfigDict(extra="allow")

    file: str
    detections: list[_Box] | None = None
    failure: str | None = None
    frame_rate: float | None = None


class _Metadata(Entry):
    typical_detection_threshold: float = 0.2


class _Info(Entry):
    detector_metadata: _Metadata | None = None


class _Document(Entry):
    images: list[_Image]
    detection_categories: dict[str, str]
    classification_categories: dict[str, str] = Field(default_factory=dict)
    info: _Info = _Info()


class MegaDetectorFile(DetectionsFile):
    """A detector's output in MegaDetector's batch JSON format."""

    def __init__(self, path: Path, context: LoadContext) -> None:
        super().__init__(path, context)
        self._checked = read_checked(path, _Document, "MegaDetector's output", context)
        self._paths = self._located([image.file for image in self._checked.images])
        metadata = self._checked.info.detector_metadata or _Metadata()
        self.usual_threshold = metadata.typical_detection_threshold

    @property
    def categories(self) -> Collection[str]:
        """Return the names of the detector's categories, such as "animal" and "person"."""
        return self._checked.detection_categories.values()

    def detections(
        self, threshold: float, on_failure: Callable[[str], None]
    ) -> Iterator[Detection]:
        """Yield each box whose confidence reaches `threshold`, and each image without such a box.

        `on_failure` is called with a message for each invalid box, and for each image that is
        missing, is listed twice or made the detector fail.
        """
        names, seen = self._checked.detection_categories, set()
        for number, (image, path) in enumerate(zip(self._checked.images, self._paths, strict=True)):
            if image.failure is not None or image.detections is None:
                cause = quoted(image.failure or "no list of detections")
                on_failure(f"The detector failed on {path}: {cause}.")
                continue
            if not os.path.isfile(path):  # noqa: PTH113 (a Path costs more than the look-up)
                on_failure(f"{path}, which {self.path.name} lists, does not exist.")
                continue
            if path in seen:
                on_failure(f"{self.path.name} lists {path} again. Only its first entry counts.")
                continue
            seen.add(path)
            # The format says that a category without a name is no detection.
            boxes = {n: box for n, box in enumerate(image.detections) if box.category in names}
            if not any(box.conf >= threshold for box in boxes.values()):
                best = max((box.conf for box in boxes.values()), default=0)
                yield Detection(ImageFile(path), EMPTY, 1 - best)
            for place, box in boxes.items():
                if box.conf < threshold:
                    continue
                file = _crop(path, self._origin(number, place), box, image)
                if isinstance(file, str):
                    on_failure(file)
                else:
                    yield Detection(file, names[box.category], box.conf)

    def labelled(self, labels: Mapping[str, TopLabels], classes: Sequence[str]) -> dict[str, str]:
        """Return the document as JSON text, with `classifications` added to each labelled box.

        The text is under the key "". `labels` are keyed by each box's `origin`, and `classes` are
        the classifier's classes. Classification categories that the file already has keep their
        ids.
        """
        document, names = self._document(), dict(self._checked.classification_categories)
        free_ids = (number for number in map(str, count()) if number not in names)
        for name in dict.fromkeys([*classes, *(top[0][0] for top in labels.values())]):
            if name not in names.values():
                names[next(free_ids)] = name
        ids = {name: number for number, name in names.items()}
        for number, image in enumerate(document["images"]):
            for place, box in enumerate(image.get("detections") or ()):
                top = labels.get(self._origin(number, place))
                detector_category = self._checked.detection_categories.get(str(box["category"]))
                # The detector's own category adds nothing to what another classifier has said.
                if top and not (top[0][0] == detector_category and box.get("classifications")):
                    box["classifications"] = [
                        [ids[name], round(confidence, 4)] for name, confidence in top
                    ]
        document[_NAMES] = names
        if _DESCRIPTIONS in document:  # The format wants the same ids in both.
            document[_DESCRIPTIONS] = names | document[_DESCRIPTIONS]
        document.setdefault("info", {})["classifier"] = "scotopic"
        return {"": json.dumps(document, indent=1)}

    def cells(self, field: str) -> dict[str, str]:
        """Return the value of the extra JSON `field` of each image that has it, by image path.

        Raise `InputError` if no image has the field.
        """
        values = [(image.model_extra or {}).get(field) for image in self._checked.images]
        if all(value is None for value in values):
            raise InputError(
                f"No image in {self.path} has the field {quoted(field)}. Check the name given to "
                "--burst-column."
            )
        pairs = zip(self._paths, values, strict=True)
        return {path: str(value) for path, value in pairs if value is not None}

    def _origin(self, image: int, box: int) -> str:
        """Return the key that identifies a box, from the index of its image and its own index."""
        return f"{self.path.name}, images[{image}].detections[{box}]"


def _crop(path: str, origin: str, box: _Box, image: _Image) -> ImageFile | str:
    """Return a reference to the region of the image or video frame that `box` marks.

    If the box is invalid, return an error message instead. `path` is the file's path, `image` is
    its entry in the detector's output, and `origin` locates the box in that output.
    """
    left, top, width, height = box.bbox
    relative_box = Box(*clipped((left, top, left + width, top + height)), relative=True)
    file = ImageFile(path, relative_box, origin)
    if relative_box.left >= relative_box.right or relative_box.top >= relative_box.bottom:
        return (
            f"{file} has a box outside the frame. Its coordinates must be fractions of the "
            "image's width and height, from 0 to 1."
        )
    if box.frame_number is None and image.frame_rate:
        return f"{file} is a video, and its box has no frame_number."
    if box.frame_number is None:
        return file
    if not image.frame_rate or image.frame_rate < 0:
        return f"{file} has a frame_number, but the video has no frame_rate."
    return file._replace(time=box.frame_number / image.frame_rate)
