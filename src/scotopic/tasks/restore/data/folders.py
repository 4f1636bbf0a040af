"""List restoration data in folders: inputs and targets that match by name, or images alone."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path

import numpy as np

from scotopic.data.context import LoadContext
from scotopic.data.datasets.layouts.folders import by_split
from scotopic.data.io.formats.decode import ImageFile
from scotopic.data.io.walk import files_under, images_among, is_folder, is_restorable, subfolders
from scotopic.data.names import SPLIT_NAMES, custom_split_names, normalize_unicode
from scotopic.errors import InputError, abbreviated_list
from scotopic.tasks.restore.data.folder_roles import (
    TARGET,
    Sides,
    folder_role,
    is_certain,
    named_sides,
    sides_by_split,
)
from scotopic.tasks.restore.data.listing import PairListing, PairListings
from scotopic.tasks.restore.data.matching import Pair, match_by_name, names_under
from scotopic.tasks.restore.data.pair_detection import are_pairs, images_under, pairs_by_file_name

_MOST_NAMED = 100


def why_paired(root: Path, context: LoadContext) -> str:
    """Return a sentence on why `root` is taken to hold pairs, or "" if it seems to hold classes.

    Raise an `InputError` if it could hold either, so that the user names the task.
    """
    sides: Sides | None = None
    verdict: bool | None = False
    with suppress(InputError):  # Reading it as labelled images will say what is wrong.
        if (
            is_folder(root)
            and not subfolders(root)
            and pairs_by_file_name(root, images_under(root))
        ):
            return "The files are named as inputs and targets"
        sides = _first_sides(root, context)
        if sides and (
            all(folder_role(folder.name) for folder in sides) or any(map(is_certain, sides))
        ):
            verdict = _holds_only_pairs(sides)
    if sides and verdict is None:
        raise InputError(
            f"In {sides.inputs.parent}, {sides} may hold classes, or inputs and their targets. "
            "Give --task classify or --task restore."
        )
    return f"The data has pairs in {sides}" if verdict else ""


def _holds_only_pairs(sides: Sides) -> bool | None:
    """Return whether two folders hold pairs, or None if they might be classes instead.

    If a third folder such as `medium/` lies beside them, even matching pictures may be classes.
    """
    verdict = sides.certain or are_pairs(*sides)
    if verdict and not sides.certain:
        root = sides.inputs.parent
        used = {*sides}.union(*sides_by_split(root).values())
        others = (folder for folder in subfolders(root) if folder not in used)
        return None if any(map(images_under, others)) else True
    return verdict


def holds_pairs(root: Path, context: LoadContext) -> bool:
    """Return whether `root`, or a folder in it, has a folder of inputs and one of targets."""
    sides = _first_sides(root, context)
    return bool(sides and (sides.certain or are_pairs(*sides)))


def _first_sides(root: Path, context: LoadContext) -> Sides | None:
    """Find the first folders named like inputs and targets in `root` or its split folders."""
    folders = [root, *_splits_in(root, context)] if is_folder(root) else []
    side_by_side = [*sides_by_split(root).values()] if folders else []
    return next(
        chain(side_by_side, (sides for folder in folders for sides in _sides_under(folder))), None
    )


def _sides_under(folder: Path) -> list[Sides]:
    """Find the folders that are named like inputs and targets directly in `folder`.

    If there are none, return those in each of its subfolders, provided that every subfolder has
    them.
    """
    if sides := named_sides(folder):
        return [sides]
    all_sides = []
    for inner in subfolders(folder):
        if not (sides := named_sides(inner)):
            return []
        all_sides.append(sides)
    return all_sides


def _sides_to_restore(folder: Path) -> list[Sides]:
    """Return the pairs of input and target folders under `folder`.

    The list is empty if there are none, or if the first pair fails the test of `_are_sides`.
    """
    candidates = _sides_under(folder)
    return candidates if candidates and _are_sides(candidates[0]) else []


def _are_sides(sides: Sides) -> bool:
    """Return whether two folders really hold inputs and their targets.

    If only one of their names has a role, the files must match as well, because images without
    targets may lie in folders of any name.
    """
    return bool(all(folder_role(folder.name) for folder in sides) or are_pairs(*sides))


def list_folders(root: Path, context: LoadContext) -> PairListings:
    """List the inputs and targets of each split under `root`.

    The split folders may lie above the folders of inputs and targets, or inside them. One name may
    also give both, as in `train_low/`.
    """
    if (beside := sides_by_split(root)) and all(map(_are_sides, beside.values())):
        _note_others(root, list(chain(*beside.values())), context)
        return {name: _list_sides([sides], sides.inputs, context) for name, sides in beside.items()}
    if named_sides(root) and (both := _sides_to_restore(root)):
        inputs, targets = (_split_folders(folder, context) for folder in both[0])
        if inputs.keys() != targets.keys():
            raise InputError(
                f"{abbreviated_list(both[0])} hold different splits. Give the inputs and the "
                "targets the same split folders."
            )
        _note_others(root, list(both[0]), context)
        return {
            split: _list_sides([Sides(split_folder, targets[split])], split_folder, context)
            for split, split_folder in inputs.items()
        }
    _check_one_side(root)
    return {
        name: _list_split(split_folder, context)
        for name, split_folder in _split_folders(root, context).items()
    }


def _list_split(folder: Path, context: LoadContext) -> PairListing:
    """List one split's `folder` as input and target folders, paired file names or lone images."""
    if all_sides := _sides_to_restore(folder):
        for sides in all_sides:
            _note_others(sides.inputs.parent, list(sides), context)
        return _list_sides(
            all_sides, all_sides[0].inputs if len(all_sides) == 1 else folder, context
        )
    _check_one_side(folder)
    files = _images(folder, context)
    if pairs := pairs_by_file_name(folder, files):
        return _list_checked_pairs(pairs, files, folder, context)
    _check_unpaired(files, folder)
    return _listing(files, None, folder)


def _check_one_side(folder: Path) -> None:
    """Raise an `InputError` if `folder` has a folder such as `input/` without its counterpart."""
    if named := [f"{subfolder.name}/" for subfolder in subfolders(folder) if is_certain(subfolder)]:
        raise InputError(
            f"{folder} has {abbreviated_list(named)}, but not one folder of inputs and one of "
            "targets. Name them input/ and target/. For images without targets, give the folder "
            "that holds them."
        )


def _check_unpaired(files: list[Path], root: Path) -> None:
    """Raise an `InputError` if two subfolders seem to hold pairs under unrecognised names.

    Otherwise the inputs and the targets would all be read as images without targets.
    """
    siblings = defaultdict(list)
    for folder in sorted({file.parent for file in files} - {root}):
        siblings[folder.parent].append(folder)
    for folders in siblings.values():
        targets = [sibling for sibling in folders if folder_role(sibling.name) == TARGET]
        for clean in targets or (folders[1:] if len(folders) == 2 else []):
            if other := next(
                (sibling for sibling in folders if sibling != clean and are_pairs(sibling, clean)),
                None,
            ):
                raise InputError(
                    f"{other} and {clean} seem to hold pairs. Rename them input/ and target/. "
                    "To train without targets, give only the folder with the images to use."
                )


def _splits_in(root: Path, context: LoadContext) -> dict[Path, str]:
    """Map each subfolder of `root` that is named like a split to that split."""
    names = custom_split_names(context.options) or SPLIT_NAMES
    return {
        folder: names[folder.name.lower()]
        for folder in subfolders(root)
        if folder.name.lower() in names
    }


def _split_folders(root: Path, context: LoadContext) -> dict[str, Path]:
    """Return the folder of each split. Without split folders, `root` is the training split."""
    named = _splits_in(root, context)
    if len(named) < len(user_names := custom_split_names(context.options)):
        raise InputError(
            f"{root} lacks a folder for one of {abbreviated_list(user_names)}. Correct "
            "--split-names."
        )
    if named:
        _note_others(root, list(named), context)
    return by_split(named) or {"train": root}


def _note_others(root: Path, used: list[Path], context: LoadContext) -> None:
    """Record a note that names the folders and images in `root` that are not among `used`."""
    others = [
        entry for entry in root.iterdir() if entry not in used and not entry.name.startswith(".")
    ]
    if ignored := sorted(
        entry.name for entry in others if entry.is_dir() or is_restorable(entry.name)
    ):
        message = f"Ignored in {root}: {abbreviated_list(ignored)}."
        context.note(
            "ignored", message, f"Only {abbreviated_list(path.name for path in used)} are read."
        )


def _images(folder: Path, context: LoadContext) -> list[Path]:
    """List the images under `folder`, and raise an `InputError` if there are none."""
    if not (files := images_among(list(files_under(folder)), folder, context, is_restorable)):
        raise InputError(f"{folder} holds no images. Add some, or check the path.")
    return list(map(Path, files))


def _list_sides(all_sides: Sequence[Sides], root: Path, context: LoadContext) -> PairListing:
    """Match the files in each pair of input and target folders, and return their listing.

    The inputs' subfolders are recorded relative to `root`.
    """
    pairs, files = [], []
    for sides in all_sides:
        inputs, targets = (names_under(folder, _images(folder, context)) for folder in sides)
        pairs += match_by_name(inputs, targets)
        files += [*inputs, *targets]
    return _list_checked_pairs(pairs, files, root, context)


def _list_checked_pairs(
    pairs: list[Pair], files: list[Path], root: Path, context: LoadContext
) -> PairListing:
    """Return the listing of `pairs`, after checking that each of `files` is in a pair.

    Unpaired files raise an `InputError`, or with `--skip-unreadable` are noted and left out.
    """
    taken = {file for pair in pairs for file in pair}
    unpaired = [str(file) for file in files if file not in taken]
    if unpaired:
        subject = "files have" if unpaired[1:] else "file has"
        count = f"{len(unpaired):,} {subject} no partner of the same name"
        if not context.options.skip_unreadable or not pairs:
            rest = (
                [f"and {len(unpaired) - _MOST_NAMED:,} more"] if len(unpaired) > _MOST_NAMED else []
            )
            remedy = (
                "Give each input the same name as its target, or add --skip-unreadable to leave "
                "these files out."
            )
            raise InputError("\n".join([f"{count}:", *unpaired[:_MOST_NAMED], *rest, remedy]))
        context.note(
            "unpaired", f"{count}: {abbreviated_list(unpaired)}.", "They are left out.", unpaired
        )
    return _listing([source for source, _ in pairs], [target for _, target in pairs], root)


def _listing(inputs: list[Path], targets: list[Path] | None, root: Path) -> PairListing:
    """Build a `PairListing`, with each input's subfolder of `root` in the column "folder"."""
    folders = np.array(
        [normalize_unicode(file.parent.relative_to(root).as_posix()) for file in inputs]
    )
    return PairListing(
        [ImageFile(str(file)) for file in inputs],
        None if targets is None else [ImageFile(str(file)) for file in targets],
        str(root.resolve()),
        {"folder": folders} if (folders != ".").any() else {},
    )
