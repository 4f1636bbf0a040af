"""What a YOLO data set says of itself: its class names, and which images each split has."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from scotopic.data.context import LoadContext
from scotopic.data.datasets.manifests.files import read_text
from scotopic.data.datasets.manifests.table import quoted
from scotopic.data.names import SPLIT_NAMES, SPLITS
from scotopic.errors import InputError, some

YAML_SUFFIXES = (".yaml", ".yml")

_NAME_FILES = ("classes.txt", "*.names", "_darknet.labels")
_MOST_ALIASES = 20  # Merging them can double a document's size with each.


class Config(NamedTuple):
    names: dict[str, str]  # By the class's number. Empty if no file gives them.
    splits: dict[str, list[Path]]  # Folders of images, or text files that list them.
    keypoints: bool = False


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
    for folder in (*inner, *above):
        for file in (file for pattern in _NAME_FILES for file in sorted(folder.glob(pattern))):
            lines = read_text(file, context).strip().splitlines()
            return Config({str(number): name for number, name in enumerate(lines)}, {})
    return Config({}, {})


def _yaml_in(folder: Path, context: LoadContext) -> Path | None:
    files = [file for suffix in YAML_SUFFIXES for file in sorted(folder.glob(f"[!.]*{suffix}"))]
    usual = [file for file in files if file.stem == "data"]
    found = usual or [one for one in files if re.search("(?m)^names *:", read_text(one, context))]
    if len(found) > 1:
        raise InputError(
            f"{folder} holds several YOLO files: {some(found)}. Give the one you mean."
        )
    return found[0] if found else None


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
    if not names:
        raise InputError(f"{file} names no YOLO classes. Add a line such as names: [cat, dog].")
    splits = _splits(document, file, context) if with_splits else {}
    return Config(names, splits, "kpt_shape" in document)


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
        given = document.get(split) or (document.get("valid") if split == "val" else None)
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
