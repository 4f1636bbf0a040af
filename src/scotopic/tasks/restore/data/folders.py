"""Folders of inputs and of targets whose files match by name; or a folder of clean images."""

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
from scotopic.data.names import SPLIT_NAMES, own_split_names, tidy
from scotopic.errors import InputError, some
from scotopic.tasks.restore.data.evidence import are_pairs, images_under, marked_pairs
from scotopic.tasks.restore.data.listing import PairListing, PairListings
from scotopic.tasks.restore.data.partners import Pair, names_under, partners
from scotopic.tasks.restore.data.sides import (
    TARGET,
    Sides,
    is_certain,
    named_sides,
    role_of,
    sides_by_split,
)

_MOST_NAMED = 100


def why_paired(root: Path, context: LoadContext) -> str:
    """What shows that `root` holds pairs and not classes, or "". It stops where both may be."""
    sides: Sides | None = None
    verdict: bool | None = False
    with suppress(InputError):  # Reading it as labelled images will say what is wrong.
        if is_folder(root) and not subfolders(root) and marked_pairs(root, images_under(root)):
            return "The files are named as inputs and targets"
        sides = _first_sides(root, context)
        if sides and (all(role_of(one.name) for one in sides) or any(map(is_certain, sides))):
            verdict = _holds_only_pairs(sides)
    if sides and verdict is None:
        raise InputError(
            f"In {sides.inputs.parent}, {sides} may hold classes, or inputs and their targets. "
            "Give --task classify or --task restore."
        )
    return f"The data has pairs in {sides}" if verdict else ""


def _holds_only_pairs(sides: Sides) -> bool | None:
    """Beside a third folder, such as `medium/`, matching pictures may still be classes."""
    verdict = sides.certain or are_pairs(*sides)
    if verdict and not sides.certain:
        root = sides.inputs.parent
        used = {*sides}.union(*sides_by_split(root).values())
        others = (one for one in subfolders(root) if one not in used)
        return None if any(map(images_under, others)) else True
    return verdict


def holds_pairs(root: Path, context: LoadContext) -> bool:
    """Whether `root`, or a folder in it, has folders of inputs and targets."""
    sides = _first_sides(root, context)
    return bool(sides and (sides.certain or are_pairs(*sides)))


def _first_sides(root: Path, context: LoadContext) -> Sides | None:
    folders = [root, *_splits_in(root, context)] if is_folder(root) else []
    found = [*sides_by_split(root).values()] if folders else []
    return next(chain(found, (sides for folder in folders for sides in _sides_under(folder))), None)


def _sides_under(folder: Path) -> list[Sides]:
    """Those in `folder`, or else those in every one of its subfolders."""
    if sides := named_sides(folder):
        return [sides]
    found = []
    for inner in subfolders(folder):
        if not (sides := named_sides(inner)):
            return []
        found.append(sides)
    return found


def _sides_to_restore(folder: Path) -> list[Sides]:
    """One telling name needs the files to agree, since clean images may lie in any folders."""
    found = _sides_under(folder)
    return found if found and _are_sides(found[0]) else []


def _are_sides(sides: Sides) -> bool:
    return bool(all(role_of(one.name) for one in sides) or are_pairs(*sides))


def list_folders(root: Path, context: LoadContext) -> PairListings:
    """The split folders may lie above those of the inputs and targets, or inside them."""
    if (beside := sides_by_split(root)) and all(map(_are_sides, beside.values())):
        _note_others(root, list(chain(*beside.values())), context)
        return {name: _paired([sides], sides.inputs, context) for name, sides in beside.items()}
    if named_sides(root) and (both := _sides_to_restore(root)):
        inputs, targets = (_split_folders(folder, context) for folder in both[0])
        if inputs.keys() != targets.keys():
            raise InputError(f"{some(both[0])} hold different splits. Make them alike.")
        _note_others(root, list(both[0]), context)
        return {n: _paired([Sides(one, targets[n])], one, context) for n, one in inputs.items()}
    _check_one_side(root)
    return {name: _listed(one, context) for name, one in _split_folders(root, context).items()}


def _listed(folder: Path, context: LoadContext) -> PairListing:
    if found := _sides_to_restore(folder):
        for sides in found:
            _note_others(sides.inputs.parent, list(sides), context)
        return _paired(found, found[0].inputs if len(found) == 1 else folder, context)
    _check_one_side(folder)
    files = _images(folder, context)
    if pairs := marked_pairs(folder, files):
        return _of_pairs(pairs, files, folder, context)
    _check_unpaired(files, folder)
    return _listing(files, None, folder)


def _check_one_side(folder: Path) -> None:
    if named := [f"{one.name}/" for one in subfolders(folder) if is_certain(one)]:
        raise InputError(
            f"{folder} has {some(named)}, but not one folder of inputs and one of targets. Name "
            "them input/ and target/; for clean images alone, give the folder that holds them."
        )


def _check_unpaired(files: list[Path], root: Path) -> None:
    """Pairs in folders of other names would all pass for clean images, the noisy ones too."""
    siblings = defaultdict(list)
    for folder in sorted({file.parent for file in files} - {root}):
        siblings[folder.parent].append(folder)
    for folders in siblings.values():
        targets = [one for one in folders if role_of(one.name) == TARGET]
        for clean in targets or (folders[1:] if len(folders) == 2 else []):
            if other := next(
                (one for one in folders if one != clean and are_pairs(one, clean)), None
            ):
                raise InputError(
                    f"{other} and {clean} seem to hold pairs. Rename them input/ and target/; "
                    "or for clean images alone, give only the folder that holds them."
                )


def _splits_in(root: Path, context: LoadContext) -> dict[Path, str]:
    names = own_split_names(context.options) or SPLIT_NAMES
    return {one: names[one.name.lower()] for one in subfolders(root) if one.name.lower() in names}


def _split_folders(root: Path, context: LoadContext) -> dict[str, Path]:
    named = _splits_in(root, context)
    if len(named) < len(own := own_split_names(context.options)):
        raise InputError(f"{root} lacks a folder for one of {some(own)}. Correct --split-names.")
    if named:
        _note_others(root, list(named), context)
    return by_split(named) or {"train": root}


def _note_others(root: Path, used: list[Path], context: LoadContext) -> None:
    others = [
        entry for entry in root.iterdir() if entry not in used and not entry.name.startswith(".")
    ]
    if ignored := sorted(
        entry.name for entry in others if entry.is_dir() or is_restorable(entry.name)
    ):
        message = f"Ignored in {root}: {some(ignored)}."
        context.note("ignored", message, f"Only {some(one.name for one in used)} are read.")


def _images(folder: Path, context: LoadContext) -> list[Path]:
    if not (files := images_among(list(files_under(folder)), folder, context, is_restorable)):
        raise InputError(f"{folder} holds no images. Add some, or check the path.")
    return list(map(Path, files))


def _paired(found: Sequence[Sides], root: Path, context: LoadContext) -> PairListing:
    pairs, files = [], []
    for sides in found:
        inputs, targets = (names_under(one, _images(one, context)) for one in sides)
        pairs += partners(inputs, targets)
        files += [*inputs, *targets]
    return _of_pairs(pairs, files, root, context)


def _of_pairs(
    pairs: list[Pair], files: list[Path], root: Path, context: LoadContext
) -> PairListing:
    taken = {file for pair in pairs for file in pair}
    alone = [str(file) for file in files if file not in taken]
    if alone:
        count = (
            f"{len(alone):,} file{'s have' if alone[1:] else ' has'} no partner of the same name"
        )
        if not context.options.skip_unreadable or not pairs:
            rest = [f"and {len(alone) - _MOST_NAMED:,} more"] * (len(alone) > _MOST_NAMED)
            remedy = "Give each input and its target one name, or add --skip-unreadable."
            raise InputError("\n".join([f"{count}:", *alone[:_MOST_NAMED], *rest, remedy]))
        context.note("unpaired", f"{count}: {some(alone)}.", "They are left out.", alone)
    return _listing([one for one, _ in pairs], [one for _, one in pairs], root)


def _listing(inputs: list[Path], targets: list[Path] | None, root: Path) -> PairListing:
    """Subfolders become the column `folder`."""
    folders = np.array([tidy(file.parent.relative_to(root).as_posix()) for file in inputs])
    return PairListing(
        [ImageFile(str(file)) for file in inputs],
        None if targets is None else [ImageFile(str(file)) for file in targets],
        str(root.resolve()),
        {"folder": folders} if (folders != ".").any() else {},
    )
