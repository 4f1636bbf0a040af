"""List images that are sorted into class folders, with or without split folders above them."""

import os
from pathlib import Path

import numpy as np

from scotopic.data.context import LoadContext
from scotopic.data.datasets.layouts.listing import Listing, Listings, listing_of_files
from scotopic.data.io.formats.decode import IMAGE_SUFFIXES, ImageFile
from scotopic.data.io.images import FileImages
from scotopic.data.io.walk import files_in, files_under, images_among, is_image, subfolders
from scotopic.data.names import (
    custom_split_names,
    find_similar_names,
    normalize_unicode,
    split_named_in,
    words_of,
)
from scotopic.errors import InputError, OptionMismatchError, abbreviated_list
from scotopic.options.data import FOLDER

_EXPECTED = "Put each class's images in a folder of its own, such as DATA/cat/1.png"


def list_folders(root: Path, context: LoadContext) -> Listings:
    """List the splits under `root`. Without split folders, all images are listed as `train`."""
    listings = {}
    for name, folders in _split_folders(root, context).items():
        files_by_folder = {folder.name: class_files(folder, context) for folder in folders}
        rows = [
            (folder_name, label, path)
            for folder_name, classes in files_by_folder.items()
            for label, paths in classes.items()
            for path in paths
        ]
        folder_names, labels, paths = zip(*rows, strict=True)
        listings[name] = listing_of_files(
            list(map(ImageFile, paths)),
            labels,
            os.pathsep.join(str(folder.resolve()) for folder in folders),
            context,
            {FOLDER: np.array(folder_names)} if len(folders) > 1 else None,
            [label for classes in files_by_folder.values() for label in classes],
        )
    return listings


def check_spelling(listing: Listing) -> None:
    """Raise an error if two class folders differ only in case or spacing.

    Folders such as `Cat` and `cat` could mean one class or two.
    """
    if isinstance(listing.images, FileImages) and (pair := find_similar_names(listing.classes)):
        raise InputError(
            f"The class folders {pair[0]!r} and {pair[1]!r} differ only in case or spacing. If "
            "they are one class, merge the folders; if not, give them clearly different names."
        )


def split_named(folder: Path, context: LoadContext) -> str | None:
    """Return the split (train, val or test) that the name of `folder` stands for, or None.

    A name of several words, such as `training_set`, counts only if the folder has subfolders. If
    `--split-names` was given, only those names count.
    """
    if custom_names := custom_split_names(context.options):
        return custom_names.get(folder.name.lower())
    split = split_named_in(folder.name)
    return split if split and (len(words_of(folder.name)) == 1 or subfolders(folder)) else None


def by_split(named: dict[Path, str]) -> dict[str, Path]:
    """Invert a mapping from paths to split names. Raise an error if two paths share a split."""
    splits: dict[str, Path] = {}
    for path, name in named.items():
        if name in splits:
            raise InputError(f"{splits[name]} and {path} are both the {name} split. Keep one.")
        splits[name] = path
    return splits


def _split_folders(root: Path, context: LoadContext) -> dict[str, list[Path]]:
    """Return, for each split, the folders that contain its class folders.

    A folder with a split's name is not always a split, since `train` is also a plausible class
    name. If `root` has no split folders, it is itself the training split.
    """
    folders = subfolders(root)
    named = {folder: name for folder in folders if (name := split_named(folder, context))}
    if (custom_names := custom_split_names(context.options)) and len(named) < len(custom_names):
        raise OptionMismatchError(
            f"--split-names gives {abbreviated_list(custom_names)}, but the folders in {root} are "
            f"{abbreviated_list(folder.name for folder in folders)}. Correct the names, and write "
            "none for a split that the data does not have.",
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
    if others and len(nested) == 1 and not custom_names:
        raise InputError(
            f"Cannot tell whether {nested[0]} is a split or a class, because it stands beside "
            f"{abbreviated_list(others)}. If it is a split, give --split-names, or pass it alone. "
            "If it is a class, rename it."
        )
    if unused := [name for name in others if not is_given_as_unlabelled(root / name, context)]:
        message = f"Ignored the folders in {root} that are not splits: {abbreviated_list(unused)}."
        context.note("ignored", message, "If one is a split, give --split-names.")
    train = by_split({folder: name for folder, name in named.items() if name == "train"})
    splits: dict[str, list[Path]] = {}
    for folder, name in named.items():
        if name == "test" and train and _is_unlabelled(folder, train["train"]):
            context.choices.append(
                f"{folder} has no class folders, so it is left aside. To label its images, run "
                "scotopic predict on it with a trained model."
            )
        else:
            splits.setdefault(name, []).append(folder)
    return splits


def is_given_as_unlabelled(folder: Path, context: LoadContext) -> bool:
    """Return whether `folder` is one of the paths given as --unlabelled, or lies inside one."""
    paths = (Path(path).expanduser().resolve() for path in context.unlabelled)
    return any(map(folder.resolve().is_relative_to, paths))


def _note_test_folders_beside(root: Path, context: LoadContext) -> None:
    """If `root` is a training folder beside a test folder, tell the user how to use both."""
    siblings = root.parent.glob("*/") if split_named_in(root.name) == "train" else ()
    if tests := sorted(folder.name for folder in siblings if split_named_in(folder.name) == "test"):
        context.choices.append(
            f"To test on {abbreviated_list(tests)} beside {root}, give {root.parent} as the data."
        )


def _is_unlabelled(folder: Path, train: Path) -> bool:
    """Return whether a test `folder` holds images without labels, as competitions provide them.

    Such images lie directly in the folder, or in a single subfolder that is not one of the classes
    in the folder `train`.
    """
    inner, classes = (
        [normalize_unicode(subfolder.name) for subfolder in subfolders(path)]
        for path in (folder, train)
    )
    loose = not inner or (len(inner) == 1 and inner[0] not in classes)
    return bool(classes) and loose and any(map(is_image, files_under(folder)))


def class_files(folder: Path, context: LoadContext) -> dict[str, list[str]]:
    """Return the image paths under each subfolder of `folder`, by class name.

    Images directly in `folder` are ignored with a note. Raise `InputError` if there is no subfolder
    with images.
    """
    files_by_class: dict[str, list[str]] = {}
    for subfolder in subfolders(folder):
        files_by_class.setdefault(normalize_unicode(subfolder.name), []).extend(
            files_under(subfolder)
        )
    loose = [str(folder / name) for name in files_in(folder) if is_image(name)]
    if not files_by_class:
        holds = "images but no class folders" if loose else "no class folders"
        raise InputError(f"{folder} holds {holds}. {_EXPECTED}, or give a manifest.")
    if not images_among(
        [path for paths in files_by_class.values() for path in paths], folder, context
    ):
        suffixes = ", ".join(IMAGE_SUFFIXES)
        raise InputError(f"The folders in {folder} hold no images ({suffixes}). {_EXPECTED}.")
    if loose:
        message = f"Ignored the images outside any class folder: {abbreviated_list(loose)}."
        context.note("ignored", message, "Move each into its class's folder.", loose)
    return {name: list(filter(is_image, paths)) for name, paths in files_by_class.items()}
