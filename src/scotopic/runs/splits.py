"""A run's record of its images: `splits.csv` for people, and `images.json` for later commands.

`images.json` has hashes of single images and of identifiers such as patient ids. It is kept out of
the model's file, so that a model can be shared without them.
"""

import json
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import NotRequired, Self, TypedDict, TypeVar

from pydantic import TypeAdapter

from scotopic.data.datasets.dataset import Dataset, fingerprints
from scotopic.data.names import SPLITS
from scotopic.data.splits.assignment import SplitAssignment
from scotopic.data.splits.seen import SeenEntry, SeenImages
from scotopic.errors import DamagedFileError, InputError
from scotopic.runs.files import FORMAT, check_format, write_atomically
from scotopic.runs.folder import IMAGES, SPLITS_TABLE
from scotopic.runs.legacy.splits import Table, read_splits, recover_splits
from scotopic.runs.predictions import csv_appender

D = TypeVar("D", bound=Dataset)


def write_splits(folder: Path, splits: Mapping[str, Dataset]) -> None:
    """Write `splits.csv` in `folder`, with the path and the split of each image."""
    with csv_appender(folder / SPLITS_TABLE) as append:
        for name, split in splits.items():
            paths = sorted(map(split.name, range(len(split))))
            append({"path": paths, "split": [name] * len(paths)})


class ImageDocument(TypedDict):
    """An `ImageRecord` in the form that `images.json` stores."""

    fingerprints: Mapping[str, str]
    seen: SeenEntry | None
    assignment: object  # The fields of a `SplitAssignment`, or None. Reading validates them.
    table: NotRequired[Table]


@dataclass(frozen=True)
class ImageRecord:
    """The record of which images a run saw, and of the split that each was in.

    Attributes:
        fingerprints: Hashes of the data as it was read when the run began.
        seen: Hashes of the images that the model trained or validated on.
        assignment: The split of each image.
        table: The rows of `splits.csv`, which are used if there is no assignment.
    """

    fingerprints: Mapping[str, str] = field(default_factory=dict)
    seen: SeenImages | None = None
    assignment: SplitAssignment | None = None
    table: Table = field(default_factory=dict)

    @classmethod
    def read(
        cls, folder: Path, run_fingerprints: Mapping[str, str], embedded: SeenImages | None = None
    ) -> Self:
        """Read the record in the run `folder`, and check it against `run_fingerprints`.

        Without `images.json`, the record is built from `splits.csv` and from the hashes that an
        older format `embedded` in the model file.
        """
        path = folder / IMAGES
        if not path.is_file():
            return cls(run_fingerprints, embedded, table=read_splits(folder))
        try:
            document = json.loads(path.read_bytes())
            check_format(document["format"], path)
            record = cls.from_json(document)
        except InputError:
            raise
        except (AttributeError, KeyError, TypeError, ValueError):
            raise DamagedFileError(
                f"{path} is damaged. Restore it, or delete it so that {SPLITS_TABLE} is used."
            ) from None
        if _split_fingerprints(record.fingerprints) != _split_fingerprints(run_fingerprints):
            raise InputError(
                f"{path} records the splits of other data than this run trained on. Restore the "
                "run's own file, or delete this one."
            )
        return record

    def write(self, folder: Path) -> None:
        """Write the record as `images.json` in the run `folder`, atomically."""
        write_atomically(folder / IMAGES, json.dumps({"format": FORMAT, **self.to_json()}))

    def to_json(self) -> ImageDocument:
        document: ImageDocument = {
            "fingerprints": self.fingerprints,
            "seen": self.seen.entry() if self.seen else None,
            "assignment": asdict(self.assignment) if self.assignment else None,
        }
        if self.table:
            document["table"] = self.table
        return document

    @classmethod
    def from_json(cls, document: ImageDocument) -> Self:
        seen, assignment = document["seen"], document["assignment"]
        return cls(
            dict(document["fingerprints"]),
            SeenImages.read(seen) if seen else None,
            TypeAdapter(SplitAssignment).validate_python(assignment) if assignment else None,
            document.get("table", {}),
        )

    def splits_of(
        self,
        datasets: Mapping[str, D],
        derive: Callable[[], dict[str, D]],
        annotate: Callable[[D], D] | None,
    ) -> dict[str, D]:
        """Return the run's train, val and test splits, as recorded if `datasets` is its data.

        For other data, or without a usable record, return `derive()`, which splits the data afresh.
        `annotate` marks the related images in a split. It is None for a run that did not keep
        related images together.
        """
        if not self.fingerprints or fingerprints(datasets) != _split_fingerprints(
            self.fingerprints
        ):
            return derive()
        if self.assignment:
            if self.assignment.splits.keys() != set(SPLITS) or not self.assignment.fits(datasets):
                raise DamagedFileError(
                    f"The run's {IMAGES} lists images that its data does not have. Restore the "
                    f"file, or delete it so that {SPLITS_TABLE} is used."
                )
            return self.assignment.apply(datasets)
        if annotate and (self.table or self.seen):
            return recover_splits(self.table, self.seen, datasets, derive, annotate)
        return derive()


def _split_fingerprints(run_fingerprints: Mapping[str, str]) -> dict[str, str]:
    """Return only the fingerprints of the train, val and test splits."""
    return {name: value for name, value in run_fingerprints.items() if name in SPLITS}


NO_RECORD = ImageRecord()
