"""Find the problems in a dataset that `inspect` reports. Some of them would stop `train`."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager

import numpy as np

from scotopic.data.context import LoadContext
from scotopic.data.datasets.dataset import ImageDataset
from scotopic.data.names import TITLES, find_similar_names
from scotopic.errors import InputError, abbreviated_list

# A class is rare if it has fewer images than this count, or than this share of the largest class.
_RARE_COUNT, _RARE_SHARE = 10, 0.1


@contextmanager
def record_errors(kind: str, context: LoadContext) -> Iterator[None]:
    """Catch an `InputError` in the `with` block, and record it as a problem of this `kind`."""
    try:
        yield
    except InputError as error:
        message, _, remedy = str(error).rpartition(". ")
        context.note(kind, f"{message}.", remedy)


def note_classes(counts: Mapping[str, Mapping[str, int]], context: LoadContext) -> None:
    """Record a problem for classes that are empty, rare, or missing from a split.

    `counts` maps each split's name to its number of images in each class.
    """
    train = counts.get("train")
    if train is None:
        return
    if empty := [name for name, count in train.items() if not count]:
        message = f"These classes have no training images: {abbreviated_list(empty)}."
        context.note("empty class", message, "Add images to these classes, or remove the classes.")
    if len(train) - len(empty) < 2:
        remedy = (
            "Give at least two classes. With class folders, pass the folder that contains them."
        )
        context.note("one class", "The training images have one class only.", remedy)
    rare_below = max(_RARE_COUNT, _RARE_SHARE * max(train.values()))
    if rare := [f"{name} ({count})" for name, count in train.items() if 0 < count < rare_below]:
        remedy = "Add images, or train with --group label so that they count as much as the others."
        context.note(
            "rare class", f"These classes are rare in training: {abbreviated_list(rare)}.", remedy
        )
    for split in (name for name in counts if name != "train"):
        held_out, title = counts[split], TITLES[split]
        if unknown := [
            f"{name} ({n})" for name, n in held_out.items() if n and not train.get(name)
        ]:
            message = f"These {title} classes have no training images: {abbreviated_list(unknown)}."
            context.note(
                "unknown class", message, "Classes are matched by name: check its spelling."
            )
        if absent := [name for name, count in train.items() if count and not held_out.get(name)]:
            message = f"These classes have no {title} images: {abbreviated_list(absent)}."
            context.note(
                "absent class", message, "Add some, so that these classes can be evaluated."
            )


def note_duplicates(split: ImageDataset, title: str, context: LoadContext) -> None:
    """Record a problem for images that occur more than once in `split`.

    Duplicates with different labels are reported separately. `title` names the split in the
    message, as in "training".
    """
    digests, labels = split.facts["digest"], split.label_array
    _, duplicate_set, copies = np.unique(digests, return_inverse=True, return_counts=True)
    set_label = np.zeros(len(copies), labels.dtype)
    set_label[duplicate_set] = labels
    disputed = np.isin(duplicate_set, duplicate_set[labels != set_label[duplicate_set]])
    for kind, chosen, fault, remedy in (
        ("conflict", disputed, "another of another class", "Correct their labels."),
        ("repeats", (copies[duplicate_set] > 1) & ~disputed, "another", "Keep one copy of each."),
    ):
        if names := split.names(chosen):
            message = (
                f"{len(names):,} {title} images have the same pixels as {fault}: "
                f"{abbreviated_list(names, 3)}."
            )
            context.note(kind, message, remedy, names)


def note_similar_names(names: Iterable[str], title: str, context: LoadContext) -> None:
    """Record a problem if two of `names` differ only in case or spacing.

    `title` says what the names are, as in "classes".
    """
    if pair := find_similar_names(names):
        message = f"The {title} {pair[0]!r} and {pair[1]!r} differ only in case or spacing."
        context.note("spelling", message, "If they mean the same thing, spell them identically.")
