"""What a resumed run must share with the run that it continues."""

from collections.abc import Container, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from scotopic.data.seen import Seen
from scotopic.errors import InputError, some
from scotopic.options.checks import Options, flag
from scotopic.options.train import FREE_ON_RESUME
from scotopic.planning.given import options_in
from scotopic.runs.checkpoint import read_newest
from scotopic.runs.config import Record, read_record
from scotopic.runs.folder import CONFIG, MODEL, RESULTS
from scotopic.runs.models import read_model
from scotopic.runs.splits import StoredSplit
from scotopic.training.cluster import Cluster


@dataclass(frozen=True)
class Earlier:
    """The run that a folder holds."""

    folder: Path
    options: dict[str, Any]
    record: Record
    checkpoint: dict[str, Any] | None
    finished: bool
    split: StoredSplit

    def continued_with(self, given: Options) -> dict[str, Any]:
        """The stored options, with the changes in `given` that leave the result alone."""
        given = dict(given)
        if given.get("method") == self.record.requested_method:
            del given["method"]  # `auto` stays whatever it resolved to when the run began.
        if changes := _changes(self.options, given):
            raise InputError(
                f"Cannot resume {self.folder} with other options: {changes}. "
                "Leave those out to keep the run's own, or start a new run in another folder."
            )
        return self.options | given

    def check_data(self, fingerprints: Mapping[str, str]) -> None:
        stored = self.record.fingerprints
        names = sorted({*stored, *fingerprints})
        if changed := [name for name in names if stored.get(name) != fingerprints.get(name)]:
            source = f" ({self.record.data})" if self.record.data else ""
            raise InputError(
                f"Cannot resume {self.folder} with other data: its images, labels or groups differ "
                f"({some(changed)}). Give the data that it began with{source}, or start anew."
            )


def earlier_run(folder: Path, trusted: Container[object]) -> Earlier:
    config = folder / CONFIG
    if not config.is_file():
        raise InputError(
            f"{folder} holds files but no {CONFIG}, so it is no run to resume. "
            "Choose another --out."
        )
    record = read_record(config)
    options = options_in(config, trusted)
    checkpoint = read_newest(folder)
    if checkpoint:
        saved = checkpoint["options"]
        if changes := _changes(saved, dict.fromkeys(saved) | options):
            raise InputError(
                f"{config} was edited after the checkpoint: {changes}. "
                "Put that back, or pass the file as --config to a new run."
            )
    finished = all((folder / name).exists() for name in (MODEL, RESULTS))
    split = StoredSplit.read(folder, _images_seen(folder), record.fingerprints)
    return Earlier(folder, options, record, checkpoint, finished, split)


def _images_seen(folder: Path) -> Seen | None:
    """Read the record of images in the run's model, if it has written one yet."""
    try:
        return read_model(folder / MODEL, dict, allow_code=True).images_seen
    except InputError:
        return None


def shared(earlier: Earlier | None, cluster: Cluster, folder: Path) -> Earlier | None:
    """The first rank's, so that the others need not see its disk."""
    sent = earlier and (
        earlier.options,
        asdict(earlier.record),
        earlier.checkpoint,
        earlier.finished,
        earlier.split.paths,
        earlier.split.seen and earlier.split.seen.entry(),
    )
    if not (parts := cluster.first(sent)):
        return None
    options, record, checkpoint, finished, paths, seen = parts
    split = StoredSplit(paths, Seen.read(seen) if seen else None, record["fingerprints"])
    return Earlier(folder, options, Record(**record), checkpoint, finished, split)


def _changes(before: Options, after: Options) -> str:
    return "; ".join(
        f"{flag(name)} was {before.get(name, 'not set')}, and is now {value}"
        for name, value in after.items()
        if name not in FREE_ON_RESUME and before.get(name) != value
    )
