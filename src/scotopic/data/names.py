"""Normalise, match and sort the names that users give to splits, columns and classes."""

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


def custom_split_names(options: DataOptions) -> dict[str, str]:
    """Map each name in `--split-names`, in lower case, to "train", "val" or "test"."""
    pairs = zip(options.split_names or (), SPLITS, strict=False)
    return {name.lower(): split for name, split in pairs if name != NONE}


def words_of(name: str) -> list[str]:
    """Split `name` into lower-case words, at punctuation and at camelCase boundaries."""
    return re.findall("[a-z0-9]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower())


def split_named_in(name: str) -> str | None:
    """Return the split that a name mentions, such as "train" for `seg_train`.

    Return None if the name mentions no split, or several different ones.
    """
    splits = {SPLIT_NAMES[word] for word in words_of(name) if word in SPLIT_NAMES}
    return splits.pop() if len(splits) == 1 else None


def class_key(name: str) -> str:
    """Normalise the case and spacing of a class name, for comparison with other names.

    A single letter keeps its case, because `A` and `a` may be different classes.
    """
    return " ".join(name.casefold().split()) if len(name) > 1 else name


def class_indices(names: Iterable[str], classes: Sequence[str]) -> list[int]:
    """Return the index in `classes` of each of the `names`, or -1 where there is no match.

    A name without an exact match is matched ignoring case and spacing (`Cat` matches `cat`),
    provided that only one class matches in that way.
    """
    exact = {name: index for index, name in enumerate(classes)}
    normalised: dict[str, int] = {}
    for name, index in exact.items():
        normalised[class_key(name)] = -1 if class_key(name) in normalised else index
    return [exact.get(name, normalised.get(class_key(name), -1)) for name in names]


def find_similar_names(names: Iterable[str]) -> tuple[str, str] | None:
    """Return the first two names that differ only in case or spacing, or None if there are none.

    `Cat` next to `cat` is more likely a typing mistake than a separate class.
    """
    seen: dict[str, str] = {}
    for name in dict.fromkeys(names):
        other = seen.setdefault(class_key(name), name)
        if other != name:
            return other, name
    return None


def column_key(name: str) -> str:
    """Normalise a column's name, so that `File Name`, `file-name` and `file_name` are equal."""
    return re.sub(r"[\W_]+", "", normalize_unicode(name).casefold())


def normalize_unicode(name: str) -> str:
    """Return `name` in Unicode's composed normal form (NFC).

    Names that look the same must compare equal, and macOS stores é as two characters.
    """
    return unicodedata.normalize("NFC", name)


def sorted_names(names: Iterable[str]) -> tuple[str, ...]:
    """Sort the distinct `names`: integers by value first, and then the others alphabetically."""

    def key(name: str) -> tuple[bool, int, str]:
        number = re.fullmatch(r"-?[0-9]{1,30}", name)
        return not number, int(name) if number else 0, name

    return tuple(sorted(set(names), key=key))
