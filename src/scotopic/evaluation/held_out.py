"""Select the images on which to score a model, leaving out any that it was trained on."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray

from scotopic.data.datasets.dataset import RELATED, Dataset, fingerprints
from scotopic.data.datasets.groups import column_fingerprints, has_column, split_unit_ids
from scotopic.data.names import SPLITS
from scotopic.data.splits.related import with_related
from scotopic.data.splits.seen import SeenImages
from scotopic.errors import DamagedFileError, InputError, abbreviated_list
from scotopic.messages import WarningNote
from scotopic.options.checks import Options
from scotopic.options.data import NONE
from scotopic.runs.legacy.reading import OTHER_PIXELS, may_have_other_pixels
from scotopic.runs.models import DataHashes, RunRecord
from scotopic.runs.splits import ImageRecord

R = TypeVar("R", bound=Dataset)


@dataclass(frozen=True)
class TrainingHistory(Generic[R]):
    """The record of a model's training data, with its task's functions to read and split data."""

    images: ImageRecord
    record: RunRecord
    hashes: DataHashes | None
    data_options: Options
    together: bool  # The run kept related images in one split.
    # Splits data as the run did. It returns None if it cannot.
    make_splits: Callable[[Mapping[str, R]], Mapping[str, R] | None]
    # Reads all splits of the data at a path, or of the data that the user gave if passed None.
    read: Callable[[str | None], Mapping[str, R]]

    @property
    def seen(self) -> SeenImages | None:
        """Return the recorded hashes of the images that training saw, or None without a record."""
        return self.images.seen

    def splits_in(self, data: Mapping[str, R]) -> Mapping[str, R] | None:
        """Return the run's own splits if `data` is the data that it trained on, or else None."""
        known = self.record.fingerprints
        same = fingerprints(data) == {k: v for k, v in known.items() if k in SPLITS}
        if not same or not (self.images.assignment or self._same_units(data)):
            return None
        try:
            splits = self.make_splits(data)
        except DamagedFileError:
            raise
        except InputError:  # The record does not identify the images.
            return None
        # A run that started from another's weights has also seen that run's images.
        if splits and self.seen:
            return None if self.seen.is_known(splits["test"]).any() else splits
        # Without a record the splits were derived again, and other file names may change them.
        if splits and self.hashes and splits["test"].fingerprint() != self.hashes.held_out:
            return None
        return splits

    def _same_units(self, data: Mapping[str, R]) -> bool:
        """Return whether the --split-by column of `data` is the same as in training.

        With that option the splits depend on the column's exact values, and not only on the images.
        """
        if not (by := self.data_options.get("split_by")):
            return True
        group = [name for name in self.data_options.get("group") or () if name != NONE]
        with suppress(InputError):  # A column of the groups has gone.
            hashes = column_fingerprints(data, group, by) if has_column(data["train"], by) else {}
            return hashes.get("columns") == self.record.fingerprints.get("columns")
        return False

    def is_its_data(self, split: R) -> bool:
        """Return whether `split` is the run's training images, or lies under its data path."""
        home, paths = self.record.data, split.paths()
        inside = bool(home and paths) and Path(paths[0]).resolve().is_relative_to(home)
        return inside or split.fingerprint() == self.record.fingerprints.get("train")

    def images_seen(self, data: Mapping[str, R]) -> SeenImages | None:
        """Return the images that the model saw in training, or None if they cannot be determined.

        The run's record is used if there is one. Otherwise they are derived from the run's data, if
        that is `data` or is still at its recorded path.
        """
        if self.seen:
            return self.seen
        with suppress(InputError):
            splits = self.splits_in(data)
            if not splits and self.record.data:
                splits = self.splits_in(data := self.read(self.record.data))
            if splits:
                names = ["train"] if "val" in data else ["train", "val"]
                return self._seen_in([splits[name] for name in names])
        return None

    def seen_in_given(self) -> SeenImages | None:
        """Look for the run's training data among the splits being evaluated, by their fingerprints.

        Return the record of the images that the run saw in the matching split, or None if none
        matches. This is the last resort when the run has no record of its own.
        """
        if known := self.record.fingerprints.get("train"):
            with suppress(InputError):
                for split in self.read(None).values():
                    if split.fingerprint() == known:
                        cut = self.splits_in({"train": split})
                        return self._seen_in([cut["train"], cut["val"]] if cut else [split])
        return None

    def _seen_in(self, parts: Sequence[R]) -> SeenImages:
        """Build a record of seen images from the splits `parts`, with their `--split-by` values."""
        return SeenImages.of(*parts).with_units(parts, self.data_options.get("split_by"))

    def seen_before_fine_tuning(self) -> SeenImages | None:
        """Return the images that this model saw, for a new run that starts from its weights.

        Raises `InputError` if the new run's data is this model's own, but has changed so that the
        held-out images cannot be identified.
        """
        data = self.read(None)
        seen = self.images_seen(data)
        if seen is None and "test" not in data and self.is_its_data(data["train"]):
            raise InputError(
                "The model of --weights trained on some of these images, and they have changed "
                "since, so those that it held out cannot be found again. Add val and test splits "
                "of new images."
            )
        return seen


def select_test_images(
    data: Mapping[str, R], training: TrainingHistory[R], say: Callable[[str], None]
) -> tuple[R, R | None]:
    """Return the test and validation images of `data`, without any that the model trained on.

    `data` maps split names to images. Without a test split, the run's own held-out images are used
    if this is its training data, and otherwise the last split is. The validation images can be used
    to choose a threshold, and are None if there are none. `say` receives notes for the user. Raises
    `InputError` if no unseen test image remains.
    """
    if "test" not in data and (splits := training.splits_in(data)):
        say("This is the run's own data, so only the images that it held out are scored.")
        return splits["test"], splits["val"]
    name, known = list(data)[-1], training.record.fingerprints
    own_test = name == "test" and data[name].fingerprint() == known.get(name)
    seen, by = training.images_seen(data), training.data_options.get("split_by")
    if seen is None and name != "train" and not own_test:
        seen = training.seen_in_given()
    if name != "test":
        which = "its validation split is" if name == "val" else "all its images are"
        say(f"The data has no test split, so {which} scored.")
    test, val = data[name], data.get("val") if name == "test" else None
    if seen is None:
        if name == "train" and training.is_its_data(test):
            raise InputError(
                "The model trained on most of these images, and those that it held out cannot be "
                "found again. Give the data as it was in training, or other images."
            )
        if name == "train" or (known and not own_test):
            say(
                WarningNote(
                    "It is not known which images the model trained on. Any here inflate the "
                    "scores. To leave them out, give the model's whole run folder."
                )
            )
        return test, val
    if name == "train" and training.is_its_data(test):
        _check_recognisable(test, seen, training.record.first_format)
    if val is not None:
        val = _kept(val, ~(seen.among(val) | seen.in_units(val, by)) | seen.in_validation(val))
    elif "train" in data:
        val = _kept(data["train"], seen.in_validation(data["train"]))
    # A benchmark's own test split is kept whole, even if it has copies of training images.
    copies = seen.among(test) & (training.together or not own_test)
    if own_test and copies.mean() > 0.5 and (splits := training.splits_in(training.read(None))):
        return splits["test"], splits["val"]  # The run may have made another test split instead.
    if copies.any() and training.together and not own_test:
        copies = _with_related_images(copies, test, by)
    same_unit = seen.in_units(test, by) & ~copies & (not own_test)
    if (rest := _kept(test, ~copies & ~same_unit)) is None and same_unit.any():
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
        count = f"{len(names):,} image{'s' if len(names) > 1 else ''}"
        say(f"Left out {count} that training saw, or saw a copy of: {abbreviated_list(names, 3)}.")
    if names := test.names(same_unit):
        count = f"{len(names):,} new image{'s' if len(names) > 1 else ''}"
        say(
            f"Left out {count} of sequences or other units (--split-by) that the model trained "
            f"on: {abbreviated_list(names, 3)}."
        )
    return rest, val


def _check_recognisable(split: Dataset, seen: SeenImages, first_format: int) -> None:
    """Raise `InputError` if training images in `split` might not be recognised by their pixels.

    That happens when the run is from an older format, whose release decoded some files differently.
    """
    if may_have_other_pixels(first_format, split.names(~seen.among(split))):
        raise InputError(
            f"{OTHER_PIXELS} So the images that it trained on may not be recognised among these, "
            "and the score could be too high. Give other images, in another folder, or train again."
        )


def _with_related_images(
    seen: NDArray[np.bool_], split: Dataset, by: str | None
) -> NDArray[np.bool_]:
    """Return the mask `seen` [N], extended to related images such as frames of the same burst.

    Images are related if they share a value in the column `by`. If `split` has no such column, the
    related images are detected.
    """
    marked = split if by and has_column(split, by) else with_related(split, ())
    units = split_unit_ids(marked, by if marked is split else RELATED)
    return seen if units is None else np.isin(units, units.numpy()[seen])


def _kept(split: R, keep: NDArray[np.bool_]) -> R | None:
    """Return the images of `split` in the mask `keep`, or None if there are none."""
    mask = torch.from_numpy(keep)
    return split.subset(mask) if mask.any() else None
