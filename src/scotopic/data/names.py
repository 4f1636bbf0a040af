"""The names that people give to splits, columns and classes."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

from scotopic.options.data import NONE, DataOptions

SPLITS = ("train", "val", "test")
TITLES = {"train": "training", "val": "validation", "test": "test"}
SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validate", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing", "t10k"), "test"),
}


def own_split_names(options: DataOptions) -> dict[str, str]:
    """From the names in `--split-names`, in lower case, to ours."""
    pairs = zip(options.split_names or (), SPLITS, strict=False)
    return {name.lower(): split for name, split in pairs if name != NONE}


def words_of(name: str) -> list[str]:
    return re.findall("[a-z0-9]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower())


def split_in(name: str) -> str | None:
    """The one split that a name such as `seg_train` mentions."""
    splits = {SPLIT_NAMES[word] for word in words_of(name) if word in SPLIT_NAMES}
    return splits.pop() if len(splits) == 1 else None


def class_key(name: str) -> str:
    """`name` without regard to case and spacing. Single letters may differ by case alone."""
    return " ".join(name.casefold().split()) if len(name) > 1 else name


def places_among(names: Iterable[str], classes: Sequence[str]) -> list[int]:
    """Each name's place in `classes`, or -1. `Cat` is `cat`, if no other class is spelt so."""
    exact = {name: place for place, name in enumerate(classes)}
    alike: dict[str, int] = {}
    for name, place in exact.items():
        alike[class_key(name)] = -1 if class_key(name) in alike else place
    return [exact.get(name, alike.get(class_key(name), -1)) for name in names]


def look_alike(names: Iterable[str]) -> tuple[str, str] | None:
    """`Cat` beside `cat` is more likely a slip than a class."""
    seen: dict[str, str] = {}
    for name in dict.fromkeys(names):
        other = seen.setdefault(class_key(name), name)
        if other != name:
            return other, name
    return None


def column_key(name: str) -> str:
    """`File Name`, `file-name` and `file_name` are one column."""
    return re.sub(r"[\W_]+", "", tidy(name).casefold())


def tidy(name: str) -> str:
    """One spelling for names that look alike: macOS stores é as two characters."""
    return unicodedata.normalize("NFC", name)


def in_order(names: Iterable[str]) -> tuple[str, ...]:
    """Whole numbers by their value, and then the other names alphabetically."""

    def key(name: str) -> tuple[bool, int, str]:
        number = re.fullmatch(r"-?[0-9]{1,30}", name)
        return not number, int(name) if number else 0, name

    return tuple(sorted(set(names), key=key))
