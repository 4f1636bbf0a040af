"""The names that people give to splits, columns and classes."""

import re
import unicodedata
from collections.abc import Iterable

from scotopic.options.data import NONE, DataOptions

SPLITS = ("train", "val", "test")
SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validate", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing", "t10k"), "test"),
}


def own_split_names(options: DataOptions) -> dict[str, str]:
    """From the names in `--split-names`, in lower case, to ours."""
    pairs = zip(options.split_names or (), SPLITS, strict=False)
    return {name.lower(): split for name, split in pairs if name != NONE}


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
