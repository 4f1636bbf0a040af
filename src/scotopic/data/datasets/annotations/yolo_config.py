"""What a YOLO data set says of itself: its class names, and which images each split has."""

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
from scotopic.errors import InputError, some

YAML_SUFFIXES = (".yaml", ".yml")

_NAME_FILES = ("classes.txt", "*.names", "_darknet.labels")
_MOST_ALIASES = 20  # Merging them can double a document's size with each.
_MOST_CLASSES = 100_000


class Config(NamedTuple):
    names: dict[str, str]  # By the class's number. Empty if no file gives them.
    splits: dict[str, list[Path]]  # Folders of images, or text files that list them.
    keypoints: int | None = None  # The count of numbers that a line's keypoints take.


def read_config(path: Path, labels: Path, context: LoadContext) -> Config:
    """`path` is the YAML file, or the data's folder. `labels` is a folder of label files in it."""
    if path.is_file():
        return _from_yaml(path, context)
    # One split's folder may have been given, with the names above it.
    above = [path / ".."] * (path.absolute().name.lower() in SPLIT_NAMES)
    inner = [one for one in (labels, *labels.parents) if one.is_relative_to(path)]
    for folder in (*reversed(inner), *above):
        if file := _yaml_in(folder, context):
            return _from_yaml(file, context, with_splits=folder not in above)
    return Config(_listed_names((*inner, *above), context), {})


def _listed_names(folders: Iterable[Path], context: LoadContext) -> dict[str, str]:
    """Read the names from the first text file in `folders` that lists them."""
    for folder in folders:
        for file in (file for pattern in _NAME_FILES for file in sorted(folder.glob(pattern))):
            lines = read_text(file, context).strip().splitlines()
            return {str(number): name for number, name in enumerate(lines)}
    return {}


def _yaml_in(folder: Path, context: LoadContext) -> Path | None:
    files = [file for suffix in YAML_SUFFIXES for file in sorted(folder.glob(f"[!.]*{suffix}"))]
    found = [file for file in files if file.stem == "data"] or _with_keys(files, context, "names")
    if not found and not EARLIER_RULES.get():
        found = _with_keys(files, context, "nc", "train")  # A model's file has nc too.
    if len(found) > 1:
        raise InputError(
            f"{folder} holds several YOLO files: {some(found)}. Give the one you mean."
        )
    return found[0] if found else None


def _with_keys(files: Iterable[Path], context: LoadContext, *keys: str) -> list[Path]:
    texts = {file: read_text(file, context) for file in files}
    patterns = [re.compile(f"(?m)^{key} *:") for key in keys]
    return [file for file in texts if all(pattern.search(texts[file]) for pattern in patterns)]


def _from_yaml(file: Path, context: LoadContext, *, with_splits: bool = True) -> Config:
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
    """Name the classes as Ultralytics does when the file only counts them."""
    count = re.fullmatch(r"([1-9][0-9]{0,8})(\.0*)?", str(document.get("nc")))
    if not count or int(count[1]) > _MOST_CLASSES:
        raise InputError(
            f"{file} neither names nor counts its YOLO classes. Add a line such as "
            "names: [cat, dog], or nc: 2."
        )
    return {str(number): f"class_{number}" for number in range(int(count[1]))}


def _keypoints(document: dict[Any, Any], file: Path) -> int | None:
    if (shape := document.get("kpt_shape")) is None:
        return None
    if not isinstance(shape, list) or not all(isinstance(size, int) for size in shape):
        raise InputError(f"{file}: kpt_shape is not a list such as [17, 3]. Correct it.")
    return int(math.prod(shape))


def _names(text: str) -> Iterator[tuple[str, str]]:
    """The names as they are spelt: loading would make `no` false, and `007` seven."""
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
    base, splits = document.get("path"), dict[str, list[Path]]()
    for split in SPLITS:
        keys = [split, "valid"] if split == "val" else [split]
        if not EARLIER_RULES.get():  # CVAT writes Train and Validation.
            keys += [key for key in document if SPLIT_NAMES.get(str(key).lower()) == split]
        given = next(filter(None, map(document.get, keys)), None)
        for entry in given if isinstance(given, list) else [given]:
            if not isinstance(entry, str):
                continue
            if found := located(entry, file.parent, base if isinstance(base, str) else ""):
                splits.setdefault(split, []).append(found)
            elif split == "train":
                raise InputError(f"{file}: train is {quoted(entry)}, which is missing. Correct it.")
            else:  # Roboflow names all three splits, whichever it exports.
                context.choices.append(f"{file} names {quoted(entry)} for {split}; it is missing.")
    return splits


def located(entry: str, home: Path, base: str = "") -> Path | None:
    """Exports keep the paths of the machine that wrote them, so the end of one is enough."""
    whole = Path(base.replace("\\", "/"), entry.replace("\\", "/"))
    parts = [part for part in whole.parts if part not in ("..", whole.anchor)]
    inside = [home.joinpath(*parts[start:]) for start in range(len(parts))]
    # Without its split's folder, the path would be that of all images.
    named = [n for n, part in enumerate(parts) if part.lower() in SPLIT_NAMES]
    tried = [*inside[: named[-1] + 1 if named else None], home / whole]
    return next((path for path in tried if os.path.exists(path)), None)  # noqa: PTH110
