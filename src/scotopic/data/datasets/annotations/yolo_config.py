"""Read a YOLO dataset's configuration: its class names, and where the images of each split are."""

import math
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from scotopic.data.context import LoadContext
from scotopic.data.datasets.manifests.files import read_text
from scotopic.data.datasets.manifests.table import quoted
from scotopic.data.earlier_rules import EARLIER_RULES
from scotopic.data.names import SPLIT_NAMES, SPLITS
from scotopic.errors import InputError, abbreviated_list

YAML_SUFFIXES = (".yaml", ".yml")

_NAME_FILES = ("classes.txt", "*.names", "_darknet.labels")
_MOST_ALIASES = 20  # Each merged YAML alias can double the size of a document.
_MOST_CLASSES = 100_000


class Config(NamedTuple):
    """The class names, splits and keypoint layout of a YOLO dataset."""

    names: dict[str, str]  # By the class's number. Empty if no file gives them.
    splits: dict[str, list[Path]]  # Folders of images, or text files that list them.
    keypoints: int | None = None  # The count of numbers that a line's keypoints take.


def read_config(path: Path, labels: Path, context: LoadContext) -> Config:
    """Read the configuration of a YOLO dataset from its YAML file or its list of class names.

    `path` is the YAML file, or the dataset's folder. `labels` is a folder of label files inside
    that folder; the folders between the two are searched as well.
    """
    if path.is_file():
        return _from_yaml(path, context)
    # If the user gave the folder of one split, the class names may be in its parent.
    above = [path / ".."] if path.absolute().name.lower() in SPLIT_NAMES else []
    inner = [folder for folder in (labels, *labels.parents) if folder.is_relative_to(path)]
    for folder in (*reversed(inner), *above):
        if file := _yaml_in(folder, context):
            return _from_yaml(file, context, with_splits=folder not in above)
    return Config(_listed_names((*inner, *above), context), {})


def _listed_names(folders: Iterable[Path], context: LoadContext) -> dict[str, str]:
    """Return the class names by number, from the first text file in `folders` that lists them."""
    for folder in folders:
        for file in (file for pattern in _NAME_FILES for file in sorted(folder.glob(pattern))):
            lines = read_text(file, context).strip().splitlines()
            return {str(number): name for number, name in enumerate(lines)}
    return {}


def _yaml_in(folder: Path, context: LoadContext) -> Path | None:
    """Return the dataset's YAML file in `folder`, or None if there is none."""
    files = [file for suffix in YAML_SUFFIXES for file in sorted(folder.glob(f"[!.]*{suffix}"))]
    candidates = [file for file in files if file.stem == "data"] or _with_keys(
        files, context, "names"
    )
    if not candidates and not EARLIER_RULES.get():
        # A model's YAML file also has nc, but no train.
        candidates = _with_keys(files, context, "nc", "train")
    if len(candidates) > 1:
        raise InputError(
            f"{folder} holds several YOLO files: {abbreviated_list(candidates)}. Give the one you "
            "mean."
        )
    return candidates[0] if candidates else None


def _with_keys(files: Iterable[Path], context: LoadContext, *keys: str) -> list[Path]:
    """Return the YAML `files` that have all of `keys` at their top level."""
    texts = {file: read_text(file, context) for file in files}
    patterns = [re.compile(f"(?m)^{key} *:") for key in keys]
    return [file for file in texts if all(pattern.search(texts[file]) for pattern in patterns)]


def _from_yaml(file: Path, context: LoadContext, *, with_splits: bool = True) -> Config:
    """Parse a dataset's YAML `file`. Its splits are ignored unless `with_splits` is true."""
    text = read_text(file, context)
    try:
        if sum(isinstance(token, yaml.AliasToken) for token in yaml.scan(text)) > _MOST_ALIASES:
            raise InputError(f"{file} has too many YAML aliases. Write their values out.")
        document, names = yaml.safe_load(text), dict(_names(text))
    except InputError:
        raise
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        place = f"{file}, line {mark.line + 1}" if mark else file
        raise InputError(f"{place}: this is cut short, or not plain YAML. Correct it.") from None
    document = document if isinstance(document, dict) else {}
    names = names or _listed_names([file.parent], context) or _numbered_names(document, file)
    splits = _splits(document, file, context) if with_splits else {}
    return Config(names, splits, _keypoints(document, file))


def _numbered_names(document: dict[Any, Any], file: Path) -> dict[str, str]:
    """Name the classes `class_0`, `class_1` and so on, as Ultralytics does given only `nc`."""
    count = re.fullmatch(r"([1-9][0-9]{0,8})(\.0*)?", str(document.get("nc")))
    if not count or int(count[1]) > _MOST_CLASSES:
        raise InputError(
            f"{file} neither names nor counts its YOLO classes. Add a line such as "
            "names: [cat, dog], or nc: 2."
        )
    return {str(number): f"class_{number}" for number in range(int(count[1]))}


def _keypoints(document: dict[Any, Any], file: Path) -> int | None:
    """Return how many numbers the keypoints take on each label line, or None if there are none.

    This is the product of `kpt_shape` in the YAML `document`. `file` is named in error messages.
    """
    if (shape := document.get("kpt_shape")) is None:
        return None
    if not isinstance(shape, list) or not all(isinstance(size, int) for size in shape):
        raise InputError(f"{file}: kpt_shape is not a list such as [17, 3]. Correct it.")
    return int(math.prod(shape))


def _names(text: str) -> Iterator[tuple[str, str]]:
    """Yield (class number, name) from YAML `text`, with each name exactly as it is written.

    Loading the YAML normally would turn `no` into False and `007` into 7.
    """
    top = yaml.compose(text, yaml.SafeLoader)
    for key, names in top.value if isinstance(top, yaml.MappingNode) else ():
        if key.value == "names" and isinstance(names, yaml.CollectionNode):
            for index, entry in enumerate(names.value):
                number, name = (
                    (entry[0].value, entry[1]) if type(entry) is tuple else (index, entry)
                )
                if isinstance(name, yaml.ScalarNode):
                    yield str(number), name.value


def _splits(document: dict[Any, Any], file: Path, context: LoadContext) -> dict[str, list[Path]]:
    """Return the image folders or list files that the YAML `document` gives for each split."""
    base, splits = document.get("path"), dict[str, list[Path]]()
    for split in SPLITS:
        keys = [split, "valid"] if split == "val" else [split]
        if not EARLIER_RULES.get():  # CVAT writes Train and Validation.
            keys += [key for key in document if SPLIT_NAMES.get(str(key).lower()) == split]
        entries = next(filter(None, map(document.get, keys)), None)
        for entry in entries if isinstance(entries, list) else [entries]:
            if not isinstance(entry, str):
                continue
            if path := located(entry, file.parent, base if isinstance(base, str) else ""):
                splits.setdefault(split, []).append(path)
            elif split == "train":
                raise InputError(f"{file}: train is {quoted(entry)}, which is missing. Correct it.")
            else:  # Roboflow names all three splits, whichever it exports.
                context.choices.append(
                    f"{file} names {quoted(entry)} for {split}; it is missing, so it is skipped."
                )
    return splits


def located(entry: str, home: Path, base: str = "") -> Path | None:
    """Find the local file or folder for a path `entry` of a YOLO dataset, or return None.

    Exports keep the paths of the machine that wrote them, so ever shorter endings of `base/entry`
    are tried under the folder `home`.
    """
    full_path = Path(base.replace("\\", "/"), entry.replace("\\", "/"))
    parts = [part for part in full_path.parts if part not in ("..", full_path.anchor)]
    inside = [home.joinpath(*parts[start:]) for start in range(len(parts))]
    # Never drop the split's own folder from the path, since the remainder would refer to all
    # images.
    split_positions = [index for index, part in enumerate(parts) if part.lower() in SPLIT_NAMES]
    tried = [*inside[: split_positions[-1] + 1 if split_positions else None], home / full_path]
    return next((path for path in tried if os.path.exists(path)), None)  # noqa: PTH110
