"""Read a run that is to be resumed, and check that its options and data have not changed."""

from collections.abc import Container, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import cast

from pydantic import TypeAdapter

from scotopic.data.splits.seen import SeenImages
from scotopic.errors import InputError, abbreviated_list
from scotopic.methods.specs import SPECS
from scotopic.options.checks import Options, flag
from scotopic.options.data import NONE
from scotopic.options.train import CHANGEABLE_ON_RESUME
from scotopic.planning.user_options import options_in
from scotopic.runs.checkpoint import read_newest
from scotopic.runs.config import Record, read_record
from scotopic.runs.folder import CONFIG, MODEL, RESULTS
from scotopic.runs.legacy.migrations import migrated_options
from scotopic.runs.legacy.reading import OTHER_PIXELS, has_earlier_rules
from scotopic.runs.legacy.splits import embedded_record
from scotopic.runs.origin import PATH_OPTIONS, check_same_models, model_hashes
from scotopic.runs.splits import ImageRecord
from scotopic.runs.tensors import read_tensors
from scotopic.training.distributed.cluster import Cluster
from scotopic.training.loop import TrainerState


@dataclass(frozen=True)
class StoredRun:
    """The stored state of a run that is to be resumed: its options, record and checkpoint."""

    folder: Path
    options: Options
    record: Record
    checkpoint: TrainerState | None
    finished: bool
    images: ImageRecord

    def continued_with(self, given: Options) -> Options:
        """Return the stored options, updated with those in `given` that may change on resuming.

        Any other change raises an `InputError`, as does a `--teacher` or `--weights` model whose
        contents have changed since an unfinished run began.
        """
        given = dict(given)
        if given.get("method") == self.record.requested_method:
            del given["method"]  # `auto` stays whatever it resolved to when the run began.
        if given.get("network_size"):
            # The value that an earlier format was given is stored as the one that it had in effect.
            repeated = {**self.options, "network_size": given["network_size"]}
            in_effect = migrated_options(repeated, self.record.first_format).get("network_size")
            if in_effect == self.options.get("network_size"):
                del given["network_size"]
        if changes := _changes(self.options, given):
            raise InputError(
                f"Cannot resume {self.folder} with other options: {changes}. "
                "Leave those out to keep the run's own, or start a new run in another folder."
            )
        options = {**self.options, **given}
        if not self.finished:
            recorded = self.record.models or model_hashes(self.options)
            check_same_models(recorded, options, self.folder)
        return options

    def check_data(self, fingerprints: Mapping[str, str]) -> None:
        """Raise an `InputError` if the data's `fingerprints` differ from those the run stored."""
        stored = self.record.fingerprints
        # The sets of related images are not compared, because the stored splits are reused.
        names = sorted({*stored, *fingerprints} - {"related"})
        if changed := [name for name in names if stored.get(name) != fingerprints.get(name)]:
            source = f" ({self.record.data})" if self.record.data else ""
            earlier = has_earlier_rules(self.record.first_format)
            cause = f" {OTHER_PIXELS} If these are the same files, start anew." if earlier else ""
            raise InputError(
                f"Cannot resume {self.folder} with other data: its images, labels or groups differ "
                f"({abbreviated_list(changed)}). Give the data that it began with{source}, or "
                f"start anew.{cause}"
            )


def earlier_run(folder: Path, trusted: Container[object]) -> StoredRun:
    """Read the run in `folder` in order to resume it.

    `trusted` holds the names of the user-defined methods that its config may import.
    """
    config = folder / CONFIG
    if not config.is_file():
        raise InputError(
            f"{folder} holds files but no {CONFIG}, so it is no run to resume. "
            "Choose another --out."
        )
    record = read_record(config)
    options = options_in(config, trusted)
    checkpoint = cast(TrainerState | None, read_newest(folder))
    if checkpoint:
        saved = checkpoint["options"]
        # A method may have gained an option since. Resuming writes its default into the config.
        if spec := SPECS.get(saved.get("method", "")):
            saved = {
                name: value for name, value in spec.defaults.items() if name in options
            } | dict(saved)
        if changes := _changes(saved, {**dict.fromkeys(saved), **options}):
            raise InputError(
                f"{config} was edited after the checkpoint: {changes}. "
                "Put that back, or pass the file as --config to a new run."
            )
    finished = all((folder / name).exists() for name in (MODEL, RESULTS))
    images = ImageRecord.read(folder, record.fingerprints, _embedded_record(folder))
    return StoredRun(folder, options, record, checkpoint, finished, images)


def _embedded_record(folder: Path) -> SeenImages | None:
    """Return the record of seen images that an older format kept in the model file, or None."""
    try:
        return embedded_record(read_tensors(folder / MODEL, "", values=False)[1])
    except InputError:  # No epoch has finished yet.
        return None


def broadcast_earlier_run(
    earlier: StoredRun | None, cluster: Cluster, folder: Path
) -> StoredRun | None:
    """Send rank 0's `earlier` run to all ranks and return it, so that they need no shared disk."""
    if cluster.shard.size == 1:
        return earlier
    sent = earlier and (
        earlier.options,
        asdict(earlier.record),
        earlier.checkpoint,
        earlier.finished,
        earlier.images.to_json(),
    )
    if not (parts := cluster.broadcast(sent)):
        return None
    options, fields, checkpoint, finished, images = parts
    record = TypeAdapter(Record).validate_python(fields)
    return StoredRun(folder, options, record, checkpoint, finished, ImageRecord.from_json(images))


def _changes(before: Options, after: Options) -> str:
    """Describe the options that differ although they must not on resuming, or return ""."""
    return "; ".join(
        f"{flag(name)} was {before.get(name, 'not set')}, and is now {value}"
        for name, value in after.items()
        if name not in CHANGEABLE_ON_RESUME and not _may_be_same(name, before.get(name), value)
    )


def _may_be_same(name: str, before: object, after: object) -> bool:
    """Return whether two values of the option `name` count as unchanged.

    Any two paths do, because files may move and their contents are checked separately.
    """
    return before == after or (name in PATH_OPTIONS and _is_set(before) and _is_set(after))


def _is_set(path: object) -> bool:
    """Return whether a path option has a value other than None and "none"."""
    return path not in (None, NONE)
