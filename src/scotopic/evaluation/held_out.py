"""Which of the data's images a model is scored on: never those that it has seen."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray

from scotopic.data.datasets.dataset import RELATED, Dataset, fingerprints
from scotopic.data.datasets.groups import column_fingerprints, has_column, units_of
from scotopic.data.names import SPLITS
from scotopic.data.splits.related import with_related
from scotopic.data.splits.seen import SeenImages
from scotopic.errors import DamagedError, InputError, some
from scotopic.messages import Caution
from scotopic.options.checks import Options
from scotopic.options.data import NONE
from scotopic.runs.legacy.reading import OTHER_PIXELS, may_have_other_pixels
from scotopic.runs.models import DataHashes, RunRecord
from scotopic.runs.splits import ImageRecord

R = TypeVar("R", bound=Dataset)


@dataclass(frozen=True)
class Training(Generic[R]):
    """What is known of a model's training, and how its task reads and cuts data."""

    images: ImageRecord
    record: RunRecord
    hashes: DataHashes | None
    data_options: Options
    together: bool  # The run kept related images in one split.
    cut: Callable[[Mapping[str, R]], Mapping[str, R] | None]  # As the run did; None if it cannot.
    read: Callable[[str | None], Mapping[str, R]]  # All of the data at a path, or of that given.

    @property
    def seen(self) -> SeenImages | None:
        return self.images.seen

    def splits_in(self, found: Mapping[str, R]) -> Mapping[str, R] | None:
        """Return the run's own splits, if `found` is the very data that it trained on."""
        known = self.record.fingerprints
        same = fingerprints(found) == {k: v for k, v in known.items() if k in SPLITS}
        if not same or not (self.images.assignment or self._same_units(found)):
            return None
        try:
            splits = self.cut(found)
        except DamagedError:
            raise
        except InputError:  # The record does not identify the images.
            return None
        if splits and self.seen:  # A run that went on from another has seen more than its own.
            return None if self.seen.is_known(splits["test"]).any() else splits
        # Without a record the splits were derived again, and other file names may change them.
        if splits and self.hashes and splits["test"].fingerprint() != self.hashes.held_out:
            return None
        return splits

    def _same_units(self, found: Mapping[str, R]) -> bool:
        """With --split-by the cut follows that column's very spelling, and not the images alone."""
        if not (by := self.data_options.get("split_by")):
            return True
        group = [name for name in self.data_options.get("group") or () if name != NONE]
        with suppress(InputError):  # A column of the groups has gone.
            prints = column_fingerprints(found, group, by) if has_column(found["train"], by) else {}
            return prints.get("columns") == self.record.fingerprints.get("columns")
        return False

    def is_its_data(self, split: R) -> bool:
        """Whether these are the run's images, or files of its folder, which may have changed."""
        home, paths = self.record.data, split.paths()
        inside = bool(home and paths) and Path(paths[0]).resolve().is_relative_to(home)
        return inside or split.fingerprint() == self.record.fingerprints.get("train")

    def images_seen(self, found: Mapping[str, R]) -> SeenImages | None:
        """As recorded; or else from the run's data, if it is `found` or still lies where it did."""
        if self.seen:
            return self.seen
        with suppress(InputError):
            splits = self.splits_in(found)
            if not splits and self.record.data:
                splits = self.splits_in(found := self.read(self.record.data))
            if splits:
                return self._seen_in([splits["train"], *[splits["val"]] * ("val" not in found)])
        return None

    def seen_in_given(self) -> SeenImages | None:
        """Look for the run's training data among the given splits, if there is no other record."""
        if known := self.record.fingerprints.get("train"):
            with suppress(InputError):
                for split in self.read(None).values():
                    if split.fingerprint() == known:
                        cut = self.splits_in({"train": split})
                        return self._seen_in([cut["train"], cut["val"]] if cut else [split])
        return None

    def _seen_in(self, parts: Sequence[R]) -> SeenImages:
        return SeenImages.of(*parts).with_units(parts, self.data_options.get("split_by"))

    def before_going_on(self) -> SeenImages | None:
        """As `images_seen`, for a new run that starts from this model on the data given."""
        found = self.read(None)
        seen = self.images_seen(found)
        if seen is None and "test" not in found and self.is_its_data(found["train"]):
            raise InputError(
                "--weights trained on some of these images, and they have changed since, so those "
                "that it held out cannot be found again. Add val and test splits of new images."
            )
        return seen


def select_test_images(
    found: Mapping[str, R], training: Training[R], say: Callable[[str], None]
) -> tuple[R, R | None]:
    """The test images, and any others that may choose a threshold."""
    if "test" not in found and (splits := training.splits_in(found)):
        say("This is the run's own data, so only the images that it held out are scored.")
        return splits["test"], splits["val"]
    name, known = list(found)[-1], training.record.fingerprints
    own_test = name == "test" and found[name].fingerprint() == known.get(name)
    seen, by = training.images_seen(found), training.data_options.get("split_by")
    if seen is None and name != "train" and not own_test:
        seen = training.seen_in_given()
    if name != "test":
        which = "its validation split is" if name == "val" else "all its images are"
        say(f"The data has no test split, so {which} scored.")
    test, val = found[name], found.get("val") if name == "test" else None
    if seen is None:
        if name == "train" and training.is_its_data(test):
            raise InputError(
                "The model trained on most of these images, and those that it held out cannot be "
                "found again. Give the data as it was in training, or other images."
            )
        if name == "train" or (known and not own_test):
            say(
                Caution(
                    "It is not known which images the model trained on. Any here inflate the "
                    "scores. To leave them out, give the model's whole run folder."
                )
            )
        return test, val
    if name == "train" and training.is_its_data(test):
        _check_recognisable(test, seen, training.record.first_format)
    if val is not None:
        val = _kept(val, ~(seen.among(val) | seen.in_units(val, by)) | seen.in_validation(val))
    elif "train" in found:
        val = _kept(found["train"], seen.in_validation(found["train"]))
    copies = seen.among(test) & (training.together or not own_test)  # A benchmark's stays whole.
    if own_test and copies.mean() > 0.5 and (splits := training.splits_in(training.read(None))):
        return splits["test"], splits["val"]  # The run may have cut another in its place.
    if copies.any() and training.together and not own_test:
        copies = _with_their_sets(copies, test, by)
    later = seen.in_units(test, by) & ~copies & (not own_test)
    if (rest := _kept(test, ~copies & ~later)) is None and later.any():
        raise InputError(
            f"All {len(test):,} of these images are of sequences or other units that the model "
            "trained on, so their score would be too high. Give other images; or if these units "
            "only share their ids with those, rename them."
        )
    if rest is None:
        raise InputError(
            f"The model has seen all {len(test):,} of these images in training, or copies of them, "
            "so their score would say nothing. Give other images; predict takes any."
        )
    if names := test.names(copies):
        count = f"{len(names):,} image{'s' * (len(names) > 1)}"
        say(f"Left out {count} that training saw, or saw a copy of: {some(names, 3)}.")
    if names := test.names(later):
        count = f"{len(names):,} new image{'s' * (len(names) > 1)}"
        say(f"Left out {count} of sequences or other units that trained: {some(names, 3)}.")
    return rest, val


def _check_recognisable(split: Dataset, seen: SeenImages, first_format: int) -> None:
    """Refuse a run's own files if some may have trained it with other pixels than they have now."""
    if may_have_other_pixels(first_format, split.names(~seen.among(split))):
        raise InputError(
            f"{OTHER_PIXELS} So the images that it trained on may not be recognised among these, "
            "and the score could be too high. Give other images, in another folder, or train again."
        )


def _with_their_sets(seen: NDArray[np.bool_], split: Dataset, by: str | None) -> NDArray[np.bool_]:
    """New frames of a burst that trained count as seen."""
    marked = split if by and has_column(split, by) else with_related(split, ())
    units = units_of(marked, by if marked is split else RELATED)
    return seen if units is None else np.isin(units, units.numpy()[seen])


def _kept(split: R, keep: NDArray[np.bool_]) -> R | None:
    mask = torch.from_numpy(keep)
    return split.subset(mask) if mask.any() else None
