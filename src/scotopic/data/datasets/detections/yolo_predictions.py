"""Read and write YOLO's predictions: a folder with a text file for each image with detections."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path

from scotopic.data.context import LoadContext
from scotopic.data.datasets.annotations.yolo import is_yolo
from scotopic.data.datasets.annotations.yolo_lines import LineFormat
from scotopic.data.datasets.detections.boxes import EMPTY, Detection, DetectionsFile, TopLabels
from scotopic.data.datasets.manifests.files import ends_of, read_text
from scotopic.data.datasets.manifests.table import quoted
from scotopic.data.io.formats.decode import Box, ImageFile
from scotopic.data.io.walk import files_under, is_image
from scotopic.errors import InputError

_NAMES = "classes.txt"


def is_folder_of_lines(path: Path) -> bool:
    """Return whether `path` is a folder of YOLO text files that contains no images."""
    if not path.is_dir() or any(map(is_image, files_under(path, lambda _: None))):
        return False
    return any(is_yolo(ends_of(file)) for file in path.glob("*.txt"))


class YoloPredictions(DetectionsFile):
    """A detector's output as a folder of YOLO text files, with one line for each box."""

    suffix = ""

    def __init__(self, path: Path, context: LoadContext) -> None:
        super().__init__(path, context)
        # The pictures that Ultralytics saves beside this folder have the boxes drawn on them.
        self.root = Path(context.options.image_root or path.absolute().parent / "images")
        if not (root := self.root.expanduser()).is_dir():
            raise InputError(
                f"{path} holds YOLO's predictions, and no images. Give --image-root the folder "
                "that the detector ran on."
            )
        files = sorted(file for file in path.glob("*.txt") if file.name != _NAMES)
        self._lines = {file.stem: read_text(file, context).splitlines() for file in files}
        self._images: dict[str, list[str]] = {stem: [] for stem in self._lines}
        for image in filter(is_image, files_under(root)):
            self._images.setdefault(Path(image).stem, []).append(image)
        if not any(self._images[stem] for stem in self._lines):
            raise InputError(f"No image in {root} has a file in {path}. Check --image-root.")
        names = read_text(path / _NAMES, context).splitlines() if (path / _NAMES).is_file() else []
        words = [line.split() for lines in self._lines.values() for line in lines if line.strip()]
        self._names = {line[0]: line[0] for line in words}
        self._names |= {str(number): name.strip() for number, name in enumerate(names)}
        self._format = LineFormat.of((line[1:] for line in words), None)

    @property
    def categories(self) -> Collection[str]:
        """Return the class names from `classes.txt`, or the class numbers where it gives none."""
        return self._names.values()

    def detections(
        self, threshold: float, on_failure: Callable[[str], None]
    ) -> Iterator[Detection]:
        """Yield each box whose confidence reaches `threshold`, and each image without such a box.

        `on_failure` is called with a message for each invalid line, and for each text file that
        does not match exactly one image.
        """
        for stem, images in sorted(self._images.items()):
            if stem not in self._lines:
                yield from (Detection(ImageFile(image), EMPTY, 1) for image in images)
            elif len(images) != 1:
                count = len(images) or "no"
                on_failure(
                    f"{self.path / stem}.txt fits {count} images in {self.root}. It must have the "
                    "name of exactly one image."
                )
            else:
                yield from self._boxes(stem, images[0], threshold, on_failure)

    def _boxes(
        self, stem: str, image: str, threshold: float, on_failure: Callable[[str], None]
    ) -> Iterator[Detection]:
        """Yield the detections in the text file `stem`, or one empty detection if it has none."""
        confidences = [0.0]
        for number, line in enumerate(self._lines[stem]):
            if not (words := line.split()):
                continue
            try:
                corners, _ = self._format.read(words[1:])
                confidences.append(self._format.confidence(words[1:]))
            except ValueError as error:
                on_failure(f"{self._origin(stem, number)}: {quoted(line)} {error}")
                confidences.append(1)  # The frame is not known to be empty.
                continue
            if confidences[-1] >= threshold:
                file = ImageFile(image, Box(*corners, relative=True), self._origin(stem, number))
                yield Detection(file, self._names[words[0]], confidences[-1])
        if not any(confidence >= threshold for confidence in confidences[1:]):
            yield Detection(ImageFile(image), EMPTY, 1 - max(confidences))

    def labelled(self, labels: Mapping[str, TopLabels], classes: Sequence[str]) -> dict[str, str]:
        """Return the text files with each line's class replaced by its predicted label.

        A box without a label gets the class "unlabelled CATEGORY", after the detector's category.
        The result includes a new `classes.txt`.
        """
        ids, files = {name: number for number, name in enumerate(classes)}, {}
        for stem, lines in self._lines.items():
            changed = []
            for number, line in enumerate(lines):
                if words := line.split():
                    top = labels.get(self._origin(stem, number))
                    name = top[0][0] if top else f"unlabelled {self._names[words[0]]}"
                    changed.append(" ".join([str(ids.setdefault(name, len(ids))), *words[1:]]))
            files[f"{stem}.txt"] = "".join(f"{line}\n" for line in changed)
        return files | {_NAMES: "".join(f"{' '.join(name.splitlines())}\n" for name in ids)}

    def _origin(self, stem: str, line: int) -> str:
        """Return the key that identifies a box, from its file's stem and its line index."""
        return f"{stem}.txt, line {line + 1}"
