"""`scotopic corrupt`: corrupted copies of image files, or a contact sheet of them."""

import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from scotopic.api.copies import Copy, planned
from scotopic.corruptions.base import ladder_for
from scotopic.corruptions.streams import Streams, key_of
from scotopic.corruptions.suite import Suite, suite_for
from scotopic.data.conditions.own_frames import own_frames
from scotopic.data.context import LoadContext
from scotopic.data.datasets.originals import Originals, originals
from scotopic.data.datasets.provenance import COPIES_FORMAT, COPIES_VERSION
from scotopic.data.io.formats.decode import IMAGE_SUFFIXES
from scotopic.data.io.formats.encode import encoded, quantised
from scotopic.data.names import column_key
from scotopic.errors import InputError
from scotopic.messages import show
from scotopic.options.checks import Options, all_checked, checked
from scotopic.options.corrupt import CORRUPT_OPTIONS
from scotopic.options.corruptions import SEVERITIES
from scotopic.options.data import NONE, data_options
from scotopic.options.noise import SENSOR, SENSOR_FLAGS, named
from scotopic.options.noise_conflicts import check_noise
from scotopic.planning.noise import check_shape, note_suite, settled_sensor
from scotopic.reports.sheet import sheet_png
from scotopic.runs.files import write_atomically, write_csv
from scotopic.runs.output import Output

log = logging.getLogger(__name__)

MANIFEST = "manifest.csv"


_SHEET_ROWS = 6
_Severity = Annotated[int, Field(ge=0, lt=SEVERITIES)]


def corrupt_files(
    source: Path,
    out: Path,
    severity: Sequence[int] | None,
    *,
    sheet: bool = False,
    overwrite: bool = False,
    **options: Any,
) -> tuple[int, Path]:
    """Write corrupted copies of the images in `source`, or a contact sheet of them.

    Returns the number of copies and the path of their manifest; or 0 and the sheet's path.
    """
    given: Options = {
        "corruption": "shot_noise",
        "seed": 0,
        **all_checked(options, CORRUPT_OPTIONS),
    }
    severities = _severities(severity, given, sheet=sheet)
    source, out = source.expanduser(), out.expanduser()
    _check_apart(source, out)
    one_file = sheet or (source.is_file() and out.suffix.lower() in IMAGE_SUFFIXES)
    manifest = out.with_name(f"{out.name}.csv") if one_file else out / MANIFEST
    if sheet and out.suffix.lower() != ".png":
        raise InputError(f"A sheet is a PNG picture, and OUTPUT is {out}. Name a .png file.")
    files = [out] if sheet else [out, manifest] if one_file else []
    with _claimed(out, files, overwrite=overwrite) as create:
        context = LoadContext(data_options(given), progress=True)
        found = originals(source, context, labelled=given.get("mix") == "poisson")
        suite, given = _suite(found, given, context)
        copies = [] if sheet else planned(found, suite, severities, out, given, one_file=one_file)
        if one_file and len(copies) > 1:
            raise InputError(f"These options make {len(copies)} copies. Make OUTPUT a folder.")
        _check_no_original(found, [*files, *(copy.path for copy in copies)])
        _note_lost_counts(copies, suite, context)
        for note in context.notes:
            show([type(note)(note.replace("The training images", "The images"))])
        create()
        if sheet:
            write_atomically(out, _sheet(found, suite, given["seed"]))
            return 0, out
        manifest.unlink(missing_ok=True)  # So that a folder with a manifest is a finished one.
        _write(found, copies, suite, given["seed"], context)
        write_csv(manifest, _rows(found, copies, manifest.parent, given))
    return len(copies), manifest


def _severities(severity: Sequence[int] | None, given: Options, *, sheet: bool) -> list[int] | None:
    check_noise(given)
    if given["corruption"] == NONE:
        raise InputError("--corruption none would change nothing. Name a corruption.")
    if bool(severity) + (given.get("mix") == "poisson") + sheet != 1:
        raise InputError("Give one of --severity 1 to 5, --mix poisson and --sheet.")
    return sorted({checked("severity", _Severity, one) for one in severity}) if severity else None


def _check_apart(source: Path, out: Path) -> None:
    first, second = source.resolve(), out.resolve()
    same = source.exists() and out.exists() and source.samefile(out)
    if same or first.is_relative_to(second) or second.is_relative_to(first):
        raise _overlap(source, out)


def _check_no_original(found: Originals, written: Iterable[Path]) -> None:
    """Links can join two trees whose roots lie apart."""
    sources = {file.resolve(): file for file in found.files}
    for path in written:
        if path.resolve() in sources:
            raise _overlap(sources[path.resolve()], path)


def _overlap(source: Path, out: Path) -> InputError:
    return InputError(
        f"OUTPUT ({out}) and INPUT ({source}) overlap, and the input is never written to. "
        "Choose an OUTPUT apart from it."
    )


@contextmanager
def _claimed(out: Path, files: Sequence[Path], *, overwrite: bool) -> Iterator[Any]:
    """Check that `files`, or else the folder `out`, are free. Yields what makes the folder."""
    remedy = "Add --overwrite, or choose another OUTPUT."
    if not files:
        if out.is_file():
            raise InputError(f"{out} is a file. Make OUTPUT a folder.")
        with Output(out, overwrite=overwrite, remedy=remedy) as output:
            yield output.create
        return
    for file in files:
        if file.is_dir() or (file.exists() and not overwrite):
            raise InputError(f"{file} exists. {remedy}")
    yield lambda: out.parent.mkdir(parents=True, exist_ok=True)


def _suite(found: Originals, given: Options, context: LoadContext) -> tuple[Suite, Options]:
    """Build the corruptions that suit every image. Return them with the resolved options."""
    shapes = found.split.headers["shape"]
    given = {"ladder": ladder_for(*np.median(shapes[:, 1:], axis=0).tolist()), **given}
    distinct = np.unique(shapes, axis=0).tolist()
    for shape in distinct:
        check_shape(given, shape)
    if SENSOR in named(given["corruption"]):
        sensor = settled_sensor(given, lambda: own_frames(found.split), 1, context.choices.append)
        given = {**given, **sensor}
    suites = [suite for shape in distinct if (suite := suite_for(given, shape))]
    suite = min(suites, key=lambda suite: len(suite.corrupters))
    note_suite(suite, given, context)
    return suite, given


def _note_lost_counts(copies: Sequence[Copy], suite: Suite, context: LoadContext) -> None:
    """More photons than grey levels cannot be counted again, as `--degrade` needs to."""
    shallow = {one.severity for one in copies if (one.corruption, one.bits) == ("shot_noise", 8)}
    if shallow - {0}:
        corrupter = suite.corrupters["shot_noise"]
        photons = corrupter.corruption.ladders[corrupter.ladder][min(shallow - {0}) - 1]
        if photons > 255:
            message = f"8 bits cannot tell {photons} photon counts apart."
            context.note("depth", message, "--depth 16 keeps them.")


def _corrupted(
    image: Tensor, name: Path, suite: Suite, corruption: str, severity: int, seed: int
) -> Tensor:
    """The noise follows from the file's name, so other files may come and go."""
    key = torch.tensor([key_of(os.fsencode(name.as_posix()).hex())])
    streams = Streams.of(key, seed, "files", severity)
    light, corrupter = image.clamp(min=0), suite.corrupters[corruption]
    return corrupter(light[None], torch.tensor([severity]), streams)[0] + (image - light)


def _write(
    found: Originals, copies: Sequence[Copy], suite: Suite, seed: int, context: LoadContext
) -> None:
    with context.bar() as bar:
        tracked = bar.track(copies, description="corrupting")
        for row, alike in groupby(tracked, lambda copy: copy.row):
            image, name, leads = found.image(row), found.names[row], found.has_channels_first(row)
            for copy in alike:
                dark = _corrupted(image, name, suite, copy.corruption, copy.severity, seed)
                pixels = quantised(dark.mul_(found.white(row)), copy.bits)
                copy.path.parent.mkdir(parents=True, exist_ok=True)
                content = encoded(pixels, copy.path.suffix, channels_first=leads)
                write_atomically(copy.path, content, durable=False)


def _rows(found: Originals, copies: Sequence[Copy], root: Path, given: Options) -> list[list[Any]]:
    shared = {
        name: " ".join(map(str, value)) if isinstance(value, tuple) else value
        for name in ("ladder", "seed", *SENSOR_FLAGS)
        if (value := given.get(name)) is not None
    } | {COPIES_FORMAT: COPIES_VERSION}
    rows = []
    for copy in copies:
        done = {
            "source": found.names[copy.row].as_posix(),
            "corruption": copy.corruption,
            "severity": copy.severity,
            "depth": copy.bits or "float32",
            "white_level": f"{found.white(copy.row) * max(1, 2**copy.bits - 1):.7g}",
            **shared,
        }
        taken = set(map(column_key, done))
        for columns in found.rows[copy.row]:
            known = {  # The user's own column of such a name is kept under another.
                f"{name}_before" if column_key(name) in taken else name: cell
                for name, cell in columns.items()
            }
            rows.append({"path": copy.path.relative_to(root).as_posix(), **known, **done})
    names = list({name: None for row in rows for name in row})
    return [names, *([row.get(name, "") for name in names] for row in rows)]


def _sheet(found: Originals, suite: Suite, seed: int) -> bytes:
    """A row for each corruption; or with only one, for each of a few images."""
    count = min(len(found.files), max(1, _SHEET_ROWS // len(suite.corrupters)))
    rows = []
    for corruption in suite.corrupters:
        for row in (turn * len(found.files) // count for turn in range(count)):
            image, name = found.image(row), found.names[row]
            stride = max(1, max(image.shape[1:]) // 512)
            darks = (_corrupted(image, name, suite, corruption, n, seed) for n in range(SEVERITIES))
            rows.append((corruption, [one[:, ::stride, ::stride].clone().numpy() for one in darks]))
    return sheet_png(rows, [f"severity {n}" for n in range(SEVERITIES)])
