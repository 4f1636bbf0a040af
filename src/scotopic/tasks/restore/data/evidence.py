"""Whether two folders such as `low/` and `high/` hold pairs, or two classes."""

from collections.abc import Sequence
from pathlib import Path

from scotopic.data.io.walk import files_under, is_restorable
from scotopic.tasks.restore.data.partners import Pair, names_under, partners, show_one_scene
from scotopic.tasks.restore.data.sides import INPUT, TARGET, role_in


def are_pairs(inputs: Path, targets: Path) -> bool | None:
    """By the files' names and pictures. None if they could be either."""
    firsts, seconds = images_under(inputs), images_under(targets)
    if not firsts or not seconds:
        return False
    pairs = partners(names_under(inputs, firsts), names_under(targets, seconds))
    if 2 * len(pairs) >= min(len(firsts), len(seconds)):
        return show_one_scene(pairs)
    in_order = len(firsts) == len(seconds) and show_one_scene([*zip(firsts, seconds, strict=True)])
    return None if in_order else False


def marked_pairs(folder: Path, files: Sequence[Path]) -> list[Pair]:
    """Those of `files` that lie side by side, as `chair_real.jpg` and `chair_mean.jpg`."""
    sides = [[one for one in files if role_in(one.stem) == role] for role in (INPUT, TARGET)]
    pairs = partners(*(names_under(folder, one) for one in sides)) if all(sides) else []
    return pairs if 4 * len(pairs) >= len(files) and show_one_scene(pairs) else []


def images_under(folder: Path) -> list[Path]:
    return [Path(file) for file in files_under(folder) if is_restorable(file)]
