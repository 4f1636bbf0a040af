"""What a run records of its images: `splits.csv` for people, and `images.json` for later commands.

`images.json` has hashes of single images and of patients' ids. It stays out of the model's file,
so that a model can be shared without it.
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
from scotopic.errors import DamagedError, InputError
from scotopic.runs.files import FORMAT, check_format, write_atomically
from scotopic.runs.folder import IMAGES, SPLITS_TABLE
from scotopic.runs.legacy.splits import Table, read_splits, recover_splits
from scotopic.runs.predictions import table_at

D = TypeVar("D", bound=Dataset)


def write_splits(folder: Path, splits: Mapping[str, Dataset]) -> None:
    with table_at(folder / SPLITS_TABLE) as append:
        for name, split in splits.items():
            paths = sorted(map(split.name, range(len(split))))
            append({"path": paths, "split": [name] * len(paths)})


class ImageDocument(TypedDict):
    """An `ImageRecord` as JSON values."""

    fingerprints: Mapping[str, str]
    seen: SeenEntry | None
    assignment: object  # The fields of a `SplitAssignment`, or None. Reading validates them.
    table: NotRequired[Table]


@dataclass(frozen=True)
class ImageRecord:
    """What is known of the images of a run.

    Attributes:
        fingerprints: Those of the data as it was found when the run began.
        seen: Hashes of the images that the model trained or validated on.
        assignment: The split of each image.
        table: The rows of `splits.csv`, which stand in where there is no assignment.
    """

    fingerprints: Mapping[str, str] = field(default_factory=dict)
    seen: SeenImages | None = None
    assignment: SplitAssignment | None = None
    table: Table = field(default_factory=dict)

    @classmethod
    def read(
        cls, folder: Path, prints: Mapping[str, str], embedded: SeenImages | None = None
    ) -> Self:
        """Read the record in `folder` of the run whose data had the fingerprints `prints`."""
        path = folder / IMAGES
        if not path.is_file():
            return cls(prints, embedded, table=read_splits(folder))
        try:
            document = json.loads(path.read_bytes())
            check_format(document["format"], path)
            record = cls.from_json(document)
        except InputError:
            raise
        except (AttributeError, KeyError, TypeError, ValueError):
            raise DamagedError(
                f"{path} is damaged. Restore it, or delete it so that {SPLITS_TABLE} is used."
            ) from None
        if _of_the_splits(record.fingerprints) != _of_the_splits(prints):
            raise InputError(
                f"{path} records the splits of other data than this run trained on. Restore the "
                "run's own file, or delete this one."
            )
        return record

    def write(self, folder: Path) -> None:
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
        found: Mapping[str, D],
        derive: Callable[[], dict[str, D]],
        annotate: Callable[[D], D] | None,
    ) -> dict[str, D]:
        """Return the recorded splits if `found` is the run's data, and else those of `derive`.

        `annotate` marks related images. It is None for a run that did not keep them together.
        """
        if not self.fingerprints or fingerprints(found) != _of_the_splits(self.fingerprints):
            return derive()
        if self.assignment:
            if self.assignment.splits.keys() != set(SPLITS) or not self.assignment.fits(found):
                raise DamagedError(
                    f"The run's {IMAGES} lists images that its data does not have. Restore the "
                    f"file, or delete it so that {SPLITS_TABLE} is used."
                )
            return self.assignment.apply(found)
        if annotate and (self.table or self.seen):
            return recover_splits(self.table, self.seen, found, derive, annotate)
        return derive()


def _of_the_splits(prints: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in prints.items() if name in SPLITS}


NO_RECORD = ImageRecord()
