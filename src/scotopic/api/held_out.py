"""Which of the data's images a model is tested on, and which may choose its threshold."""

from dataclasses import replace

from scotopic.api.preparation import fingerprints
from scotopic.api.subjects import Subject
from scotopic.data.names import in_order
from scotopic.data.sources import Source
from scotopic.data.split import Split
from scotopic.data.splitting import with_missing_splits
from scotopic.errors import some


def held_out(source: Source, subject: Subject, *, validation: bool) -> tuple[Split, Split | None]:
    """The test images; and if `validation` is wanted, others that the model did not train on."""
    shape, say, trained_on = (
        subject.shape,
        source.reading.choices.append,
        subject.record.fingerprints,
    )
    if "test" in source.listings:
        test = _named(source.read(shape, "test")["test"], source, subject)
        if validation and "val" in source.listings:
            return test, source.read(shape, "val")["val"]
        if validation and "train" in source.listings and trained_on and "val" not in trained_on:
            found = source.read(shape, "train") | {"test": test}
            if found["train"].fingerprint() == trained_on.get("train"):
                return test, _as_the_run_cut(found, subject)["val"]
        return test, None
    found = source.read(shape, *([] if trained_on else [list(source.listings)[-1]]))
    prints = fingerprints(found)
    if prints == {name: value for name, value in trained_on.items() if name != "columns"}:
        say("This is the run's own data, so only the images that it held out are scored.")
        splits = _as_the_run_cut(found, subject)
        return splits["test"], splits["val"]
    if "val" in found:
        say("The data has no test split, so its validation split is scored.")
        return found["val"], None
    caution = "If the model trained on some of them, these scores are too high."
    if prints["train"] == trained_on.get("train"):
        caution = "The model trained on these images, so these scores are too high."
    say(f"The data has no test split, so all its images are scored. {caution}")
    return found["train"], None


def _as_the_run_cut(found: dict[str, Split], subject: Subject) -> dict[str, Split]:
    return with_missing_splits(found, subject.seed, subject.reading.get("split_by"))


def _named(split: Split, source: Source, subject: Subject) -> Split:
    """CIFAR numbers its classes alphabetically, and the corrupted sets give only the numbers."""
    numbers = tuple(map(str, range(len(subject.classes))))
    unnamed = source.listings["test"].unnamed and split.classes == numbers
    if not unnamed or set(subject.classes) == set(numbers):
        return split
    names = in_order(subject.classes)
    say = source.reading.choices.append
    say(f"The labels from 0 are taken as the model's classes: {some(names)}.")
    return replace(split, classes=names)
