"""Recognise folders and files of inputs and of targets by their names."""

from pathlib import Path
from typing import NamedTuple

from scotopic.data.io.walk import subfolders
from scotopic.data.names import SPLIT_NAMES, SPLITS, column_key, split_named_in, words_of

INPUT, TARGET = "input", "target"

# No class would have one of these names. The names in the two lists after them could also be
# classes, such as grades of quality.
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
# Words that do not change a name's role. `iso` is not one, because `low_iso` is the cleaner side.
_NEUTRAL_WORDS = {
    *("image", "images", "img", "imgs", "frames", "data", "light", "exposure", "quality", "snr"),
    *("dose", "rgb", "srgb", "ground", *SPLIT_NAMES),
}


class Sides(NamedTuple):
    """A folder of inputs and the folder of their targets."""

    inputs: Path
    targets: Path

    @property
    def certain(self) -> bool:
        """Return whether the names alone show that the folders hold pairs, and not two classes."""
        return all(folder_role(folder.name) for folder in self) and any(map(is_certain, self))

    def __str__(self) -> str:
        return f"{self.inputs.name}/ and {self.targets.name}/"


def folder_role(name: str) -> str | None:
    """Return whether a folder's `name` means `INPUT` or `TARGET`, or None if it means neither."""
    words = [word for word in words_of(name) if word not in _NEUTRAL_WORDS and not word.isdigit()]
    return _ROLES.get(column_key(name)) or _ROLES.get("".join(words))


def file_role(name: str) -> str | None:
    """Return whether a file's `name` marks it as `INPUT` or `TARGET`, or None if it does not.

    The last word that has a role decides, such as `real` in `chair_5_real`.
    """
    return next((_ROLES[word] for word in reversed(words_of(name)) if word in _ROLES), None)


def is_certain(folder: Path) -> bool:
    """Return whether `folder` has a name such as `input` or `gt`, which no class would have."""
    return column_key(folder.name) in _CERTAIN


def named_sides(folder: Path) -> Sides | None:
    """Return the subfolders of `folder` that are named like inputs and targets, or None."""
    return _sides_among(subfolders(folder))


def sides_by_split(folder: Path) -> dict[str, Sides]:
    """Find the input and target folders whose names also give their split, and key them by it.

    An example is `train_low/`, `train_high/`, `test_low/` and `test_high/`, all directly in
    `folder`.
    """
    children = subfolders(folder)
    if _sides_among(children):
        return {}
    by_split = {
        split: _sides_among(
            [subfolder for subfolder in children if split_named_in(subfolder.name) == split]
        )
        for split in SPLITS
    }
    return {split: sides for split, sides in by_split.items() if sides}


def _sides_among(folders: list[Path]) -> Sides | None:
    """Pick the one folder of inputs and the one of targets among `folders`, or return None.

    If there are only two folders and just one name has a role, the other folder gets the opposite
    role.
    """
    by_role = []
    for role in (INPUT, TARGET):
        named = [folder for folder in folders if folder_role(folder.name) == role]
        by_role.append(
            [folder for folder in named if folder.name.lower().rstrip("s") == role] or named
        )
    if len(folders) == 2 and sum(map(len, by_role)) == 1:
        by_role = [
            matches or [other for other in folders if not folder_role(other.name)]
            for matches in by_role
        ]
    return (
        Sides(by_role[0][0], by_role[1][0])
        if all(len(matches) == 1 for matches in by_role)
        else None
    )
