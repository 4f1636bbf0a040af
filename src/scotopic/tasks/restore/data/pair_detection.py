"""Decide whether two folders such as `low/` and `high/` hold pairs of images, or two classes."""

from collections.abc import Sequence
from pathlib import Path

from scotopic.data.io.walk import files_under, is_restorable
from scotopic.tasks.restore.data.folder_roles import INPUT, TARGET, file_role
from scotopic.tasks.restore.data.matching import Pair, match_by_name, names_under, show_same_scene


def are_pairs(inputs: Path, targets: Path) -> bool | None:
    """Return whether the images in two folders are inputs and their targets.

    The decision uses the files' names and their pictures. Return None if the folders could hold
    either pairs or classes.
    """
    input_files, target_files = images_under(inputs), images_under(targets)
    if not input_files or not target_files:
        return False
    pairs = match_by_name(names_under(inputs, input_files), names_under(targets, target_files))
    if 2 * len(pairs) >= min(len(input_files), len(target_files)):
        return show_same_scene(pairs)
    in_order = len(input_files) == len(target_files) and show_same_scene(
        [*zip(input_files, target_files, strict=True)]
    )
    return None if in_order else False


def pairs_by_file_name(folder: Path, files: Sequence[Path]) -> list[Pair]:
    """Find the pairs among `files` whose names mark their roles, as `a_real` and `a_mean` do.

    Return an empty list unless there is a pair for every four files, and their pictures confirm
    that they match.
    """
    sides = [[file for file in files if file_role(file.stem) == role] for role in (INPUT, TARGET)]
    pairs = match_by_name(*(names_under(folder, side) for side in sides)) if all(sides) else []
    return pairs if 4 * len(pairs) >= len(files) and show_same_scene(pairs) else []


def images_under(folder: Path) -> list[Path]:
    """List the files anywhere under `folder` that can be read as images to restore."""
    return [Path(file) for file in files_under(folder) if is_restorable(file)]
