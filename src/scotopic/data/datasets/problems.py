"""Faults of a data set that `inspect` lists. Some of them would stop `train`."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager

import numpy as np

from scotopic.data.context import LoadContext
from scotopic.data.datasets.dataset import ImageDataset
from scotopic.data.names import TITLES, look_alike
from scotopic.errors import InputError, some

_RARE_COUNT, _RARE_SHARE = 10, 0.1


@contextmanager
def attempted(kind: str, context: LoadContext) -> Iterator[None]:
    """Note an error of the block as a problem, and go on."""
    try:
        yield
    except InputError as error:
        message, _, remedy = str(error).rpartition(". ")
        context.note(kind, f"{message}.", remedy)


def note_classes(counts: Mapping[str, Mapping[str, int]], context: LoadContext) -> None:
    """`counts` has each split's images by class."""
    train = counts.get("train")
    if train is None:
        return
    if empty := [name for name, count in train.items() if not count]:
        message = f"These classes have no training images: {some(empty)}."
        context.note("empty class", message, "Add images, or remove them.")
    if len(train) - len(empty) < 2:
        remedy = "Give at least two; with class folders, pass the folder that holds them."
        context.note("one class", "The training images have one class only.", remedy)
    least = max(_RARE_COUNT, _RARE_SHARE * max(train.values()))
    if rare := [f"{name} ({count})" for name, count in train.items() if 0 < count < least]:
        remedy = "Add images, or train with --group label so that they count as much as the others."
        context.note("rare class", f"These classes are rare in training: {some(rare)}.", remedy)
    for split in (name for name in counts if name != "train"):
        held, title = counts[split], TITLES[split]
        if unknown := [f"{name} ({n})" for name, n in held.items() if n and not train.get(name)]:
            message = f"These {title} classes have no training images: {some(unknown)}."
            context.note(
                "unknown class", message, "Classes are matched by name: check its spelling."
            )
        if absent := [name for name, count in train.items() if count and not held.get(name)]:
            message = f"These classes have no {title} images: {some(absent)}."
            context.note("absent class", message, "Add some to have them judged.")


def note_repeats(split: ImageDataset, title: str, context: LoadContext) -> None:
    """Images that one split holds more than once, above all under different labels."""
    digests, labels = split.facts["digest"], split.label_array
    _, which, copies = np.unique(digests, return_inverse=True, return_counts=True)
    one_label = np.zeros(len(copies), labels.dtype)
    one_label[which] = labels
    disputed = np.isin(which, which[labels != one_label[which]])
    for kind, chosen, fault, remedy in (
        ("conflict", disputed, "another of another class", "Correct their labels."),
        ("repeats", (copies[which] > 1) & ~disputed, "another", "Keep one copy of each."),
    ):
        if names := split.names(chosen):
            message = (
                f"{len(names):,} {title} images have the same pixels as {fault}: {some(names, 3)}."
            )
            context.note(kind, message, remedy, names)


def note_look_alikes(names: Iterable[str], title: str, context: LoadContext) -> None:
    if pair := look_alike(names):
        message = f"The {title} {pair[0]!r} and {pair[1]!r} differ only in case or spacing."
        context.note("spelling", message, "If they are one, spell them alike.")
