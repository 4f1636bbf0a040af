"""Class folders, with or without split folders above them."""

import os
from pathlib import Path

import numpy as np

from scotopic.data.context import LoadContext
from scotopic.data.datasets.layouts.listing import Listing, Listings, listing_of_files
from scotopic.data.io.formats.decode import IMAGE_SUFFIXES, ImageFile
from scotopic.data.io.images import FileImages
from scotopic.data.io.walk import files_in, files_under, images_among, is_image, subfolders
from scotopic.data.names import look_alike, own_split_names, split_in, tidy, words_of
from scotopic.errors import InputError, MisfitError, some
from scotopic.options.data import FOLDER

_EXPECTED = "Put each class's images in a folder of its own, such as DATA/cat/1.png"


def list_folders(root: Path, context: LoadContext) -> Listings:
    """The splits under `root`. Class folders without split folders are all `train`."""
    listings = {}
    for name, folders in _split_folders(root, context).items():
        found = {folder.name: class_files(folder, context) for folder in folders}
        rows = [
            (home, label, path)
            for home, classes in found.items()
            for label, paths in classes.items()
            for path in paths
        ]
        homes, labels, paths = zip(*rows, strict=True)
        listings[name] = listing_of_files(
            list(map(ImageFile, paths)),
            labels,
            os.pathsep.join(str(folder.resolve()) for folder in folders),
            context,
            {FOLDER: np.array(homes)} if len(folders) > 1 else None,
            [label for classes in found.values() for label in classes],
        )
    return listings


def check_spelling(listing: Listing) -> None:
    """Training folders `Cat` and `cat` may be one class or two."""
    if isinstance(listing.images, FileImages) and (pair := look_alike(listing.classes)):
        raise InputError(
            f"The class folders {pair[0]!r} and {pair[1]!r} differ only in case or spacing. If "
            "they are one class, merge the folders; if not, name them further apart."
        )


def split_named(folder: Path, context: LoadContext) -> str | None:
    """The split that `folder` is named for. `training_set` needs class folders to count as one."""
    if own := own_split_names(context.options):
        return own.get(folder.name.lower())
    split = split_in(folder.name)
    return split if split and (len(words_of(folder.name)) == 1 or subfolders(folder)) else None


def by_split(named: dict[Path, str]) -> dict[str, Path]:
    splits: dict[str, Path] = {}
    for path, name in named.items():
        if name in splits:
            raise InputError(f"{splits[name]} and {path} are both the {name} split. Keep one.")
        splits[name] = path
    return splits


def _split_folders(root: Path, context: LoadContext) -> dict[str, list[Path]]:
    """Tell split folders from class folders, although `train` is a fair name for a class."""
    folders = subfolders(root)
    named = {folder: name for folder in folders if (name := split_named(folder, context))}
    if (own := own_split_names(context.options)) and len(named) < len(own):
        raise MisfitError(
            f"--split-names gives {some(own)}, but the folders in {root} are "
            f"{some(folder.name for folder in folders)}. Correct it; write none for an absent one.",
            "--split-names",
        )
    nested = [folder for folder in named if subfolders(folder)]
    if not named or (not nested and list(named) != folders):
        _note_test_folders_beside(root, context)
        return {"train": [root]}
    others = [
        folder.name
        for folder in folders
        if folder not in named and any(map(is_image, files_under(folder)))
    ]
    if others and len(nested) == 1 and not own:
        raise InputError(
            f"Cannot tell whether {nested[0]} is a split or a class, because it stands beside "
            f"{some(others)}. If it is a split, give --split-names, or pass it alone. "
            "If it is a class, rename it."
        )
    if others:
        message = f"Ignored the folders in {root} that are not splits: {some(others)}."
        context.note("ignored", message, "If one is a split, give --split-names.")
    train = by_split({folder: name for folder, name in named.items() if name == "train"})
    splits: dict[str, list[Path]] = {}
    for folder, name in named.items():
        if name == "test" and train and _unlabelled(folder, train["train"]):
            context.choices.append(
                f"{folder} has no class folders, so it is left aside. scotopic predict labels it."
            )
        else:
            splits.setdefault(name, []).append(folder)
    return splits


def _note_test_folders_beside(root: Path, context: LoadContext) -> None:
    beside = root.parent.glob("*/") if split_in(root.name) == "train" else ()
    if tests := sorted(one.name for one in beside if split_in(one.name) == "test"):
        context.choices.append(f"To test on {some(tests)} beside {root}, give {root.parent}.")


def _unlabelled(folder: Path, train: Path) -> bool:
    """As competitions give it: the images lie loose, or in one folder that is no class."""
    inner, classes = ([tidy(one.name) for one in subfolders(path)] for path in (folder, train))
    loose = not inner or (len(inner) == 1 and inner[0] not in classes)
    return bool(classes) and loose and any(map(is_image, files_under(folder)))


def class_files(folder: Path, context: LoadContext) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for inner in subfolders(folder):
        found.setdefault(tidy(inner.name), []).extend(files_under(inner))
    loose = [str(folder / name) for name in files_in(folder) if is_image(name)]
    if not found:
        holds = "images but no class folders" if loose else "no class folders"
        raise InputError(f"{folder} holds {holds}. {_EXPECTED}, or give a manifest.")
    if not images_among([path for paths in found.values() for path in paths], folder, context):
        suffixes = ", ".join(IMAGE_SUFFIXES)
        raise InputError(f"The folders in {folder} hold no images ({suffixes}). {_EXPECTED}.")
    if loose:
        message = f"Ignored the images outside any class folder: {some(loose)}."
        context.note("ignored", message, "Move each into its class's folder.", loose)
    return {name: list(filter(is_image, paths)) for name, paths in found.items()}
