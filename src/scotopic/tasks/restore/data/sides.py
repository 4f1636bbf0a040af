"""Which of two folders holds the inputs and which the targets, by their names."""

from pathlib import Path
from typing import NamedTuple

from scotopic.data.io.walk import subfolders
from scotopic.data.names import SPLIT_NAMES, SPLITS, column_key, split_in, words_of

INPUT, TARGET = "input", "target"

# No class has one of these names. The others may be classes, such as grades of quality.
_CERTAIN = {
    **dict.fromkeys(("input", "inputs"), INPUT),
    **dict.fromkeys(("target", "targets", "gt", "groundtruth"), TARGET),
}
_INPUTS = (
    *("noisy", "noise", "low", "lowlight", "dark", "short", "underexposed", "raw", "real"),
    *("source", "lq", "lr", "blur", "blurry", "blurred", "hazy", "rainy", "degraded", "corrupted"),
)
_TARGETS = (
    *("clean", "denoised", "high", "normal", "normallight", "bright", "light", "long", "mean"),
    *("reference", "ref", "truth", "hq", "hr", "sharp", "clear", "original", "label", "labels"),
)
_ROLES = dict.fromkeys(_INPUTS, INPUT) | dict.fromkeys(_TARGETS, TARGET) | _CERTAIN
# Words that leave a name's role as it is. `iso` does not: a low one is the cleaner.
_IDLE = {
    *("image", "images", "img", "imgs", "frames", "data", "light", "exposure", "quality", "snr"),
    *("dose", "rgb", "srgb", "ground", *SPLIT_NAMES),
}


class Sides(NamedTuple):
    inputs: Path
    targets: Path

    @property
    def certain(self) -> bool:
        """Whether the names alone show that these are no classes."""
        return all(role_of(one.name) for one in self) and any(map(is_certain, self))

    def __str__(self) -> str:
        return f"{self.inputs.name}/ and {self.targets.name}/"


def role_of(name: str) -> str | None:
    """Of a folder."""
    words = [word for word in words_of(name) if word not in _IDLE and not word.isdigit()]
    return _ROLES.get(column_key(name)) or _ROLES.get("".join(words))


def role_in(name: str) -> str | None:
    """Of a file such as `chair_5_real`, by the last word that has one."""
    return next((_ROLES[word] for word in reversed(words_of(name)) if word in _ROLES), None)


def is_certain(folder: Path) -> bool:
    return column_key(folder.name) in _CERTAIN


def named_sides(folder: Path) -> Sides | None:
    return _sides_among(subfolders(folder))


def sides_by_split(folder: Path) -> dict[str, Sides]:
    """Those that lie side by side, as `train_low/`, `train_high/`, `test_low/` and `test_high/`."""
    inner = subfolders(folder)
    if _sides_among(inner):
        return {}
    found = {
        split: _sides_among([one for one in inner if split_in(one.name) == split])
        for split in SPLITS
    }
    return {split: sides for split, sides in found.items() if sides}


def _sides_among(inner: list[Path]) -> Sides | None:
    """One folder of each role. Of only two, one name may stand for both roles."""
    found = []
    for role in (INPUT, TARGET):
        named = [one for one in inner if role_of(one.name) == role]
        found.append([one for one in named if one.name.lower().rstrip("s") == role] or named)
    if len(inner) == 2 and sum(map(len, found)) == 1:
        found = [one or [other for other in inner if not role_of(other.name)] for one in found]
    return Sides(found[0][0], found[1][0]) if all(len(one) == 1 for one in found) else None
