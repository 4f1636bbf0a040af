"""Write corrupted copies of image files, or a contact sheet of them, for `scotopic corrupt`."""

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

from scotopic.api.copies import Copy, plan_copies
from scotopic.corruptions.base import ladder_for
from scotopic.corruptions.streams import Streams, hash_key
from scotopic.corruptions.suite import Suite, suite_for
from scotopic.data.conditions.original_frames import original_frames
from scotopic.data.context import LoadContext
from scotopic.data.datasets.originals import Originals, list_originals
from scotopic.data.datasets.provenance import COPIES_FORMAT, COPIES_VERSION
from scotopic.data.io.formats.decode import IMAGE_SUFFIXES
from scotopic.data.io.formats.encode import encoded, quantised
from scotopic.data.names import column_key
from scotopic.errors import InputError
from scotopic.messages import log_notes
from scotopic.options.checks import Options, validate_option, validate_options
from scotopic.options.corrupt import CORRUPT_OPTIONS
from scotopic.options.corruptions import SEVERITIES
from scotopic.options.data import NONE, data_options
from scotopic.options.noise import SENSOR, SENSOR_FLAGS, corruption_names
from scotopic.options.noise_conflicts import check_noise
from scotopic.planning.noise import check_shape, note_suite, resolve_sensor_options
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
    """Write corrupted copies of the images in `source` to `out`, or a contact sheet of them.

    Args:
        source: An image file, or a folder of them.
        out: The output folder, or the output file for a single image or a contact sheet.
        severity: The severities to apply, from 0 to 5. Use None with `sheet` or `mix="poisson"`.
        sheet: Write one PNG picture that previews every severity, instead of copies.
        overwrite: Replace existing files in `out`.
        **options: The other options of `scotopic corrupt --help`.

    Returns:
        The number of copies and the path of their manifest, or 0 and the path of the sheet.
    """
    given: Options = {
        "corruption": "shot_noise",
        "seed": 0,
        **validate_options(options, CORRUPT_OPTIONS),
    }
    severities = _severities(severity, given, sheet=sheet)
    source, out = source.expanduser(), out.expanduser()
    _check_apart(source, out)
    one_file = sheet or (source.is_file() and out.suffix.lower() in IMAGE_SUFFIXES)
    manifest = out.with_name(f"{out.name}.csv") if one_file else out / MANIFEST
    if sheet and out.suffix.lower() != ".png":
        raise InputError(f"A sheet is a PNG picture, and OUTPUT is {out}. Name a .png file.")
    files = [out] if sheet else [out, manifest] if one_file else []
    with _claim_output(out, files, overwrite=overwrite) as create:
        context = LoadContext(data_options(given), progress=True)
        inputs = list_originals(source, context, labelled=given.get("mix") == "poisson")
        suite, given = _build_suite(inputs, given, context)
        copies = (
            [] if sheet else plan_copies(inputs, suite, severities, out, given, one_file=one_file)
        )
        if one_file and len(copies) > 1:
            raise InputError(f"These options make {len(copies)} copies. Make OUTPUT a folder.")
        _check_no_original(inputs, [*files, *(copy.path for copy in copies)])
        _warn_of_lost_photon_counts(copies, suite, context)
        for note in context.notes:
            log_notes([type(note)(note.replace("The training images", "The images"))])
        create()
        if sheet:
            write_atomically(out, _contact_sheet(inputs, suite, given["seed"]))
            return 0, out
        # The manifest is written last, so a folder that has one is always complete.
        manifest.unlink(missing_ok=True)
        _write_copies(inputs, copies, suite, given["seed"], context)
        write_csv(manifest, _manifest_rows(inputs, copies, manifest.parent, given))
    return len(copies), manifest


def _severities(severity: Sequence[int] | None, given: Options, *, sheet: bool) -> list[int] | None:
    """Validate the options, and return the sorted severities, or None for a sheet or a mix.

    Exactly one of `severity`, `sheet` and `--mix poisson` must be given.
    """
    check_noise(given)
    if given["corruption"] == NONE:
        raise InputError("--corruption none would change nothing. Name a corruption.")
    if bool(severity) + (given.get("mix") == "poisson") + sheet != 1:
        raise InputError("Give one of --severity 1 to 5, --mix poisson and --sheet.")
    return (
        sorted({validate_option("severity", _Severity, level) for level in severity})
        if severity
        else None
    )


def _check_apart(source: Path, out: Path) -> None:
    """Raise an `InputError` if `source` and `out` are the same, or if one contains the other."""
    first, second = source.resolve(), out.resolve()
    same = source.exists() and out.exists() and source.samefile(out)
    if same or first.is_relative_to(second) or second.is_relative_to(first):
        raise _overlap_error(source, out)


def _check_no_original(inputs: Originals, written: Iterable[Path]) -> None:
    """Raise an `InputError` if any path in `written` resolves to one of the input files.

    Symbolic links can cause this even when the input and output folders are separate.
    """
    sources = {file.resolve(): file for file in inputs.files}
    for path in written:
        if path.resolve() in sources:
            raise _overlap_error(sources[path.resolve()], path)


def _overlap_error(source: Path, out: Path) -> InputError:
    return InputError(
        f"OUTPUT ({out}) and INPUT ({source}) overlap, and the input is never written to. "
        "Choose an OUTPUT apart from it."
    )


@contextmanager
def _claim_output(out: Path, files: Sequence[Path], *, overwrite: bool) -> Iterator[Any]:
    """Check that the output may be written, and yield a function that creates its folder.

    The output is `files` if there are any, and otherwise the folder `out`, which is locked.
    """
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


def _build_suite(inputs: Originals, given: Options, context: LoadContext) -> tuple[Suite, Options]:
    """Build the set of requested corruptions that can be applied to every input image.

    Return it with a copy of `given`, to which the severity table (`ladder`) and any estimated
    sensor options are added. Notes for the user are added to `context`.
    """
    shapes = inputs.split.headers["shape"]
    given = {"ladder": ladder_for(*np.median(shapes[:, 1:], axis=0).tolist()), **given}
    distinct = np.unique(shapes, axis=0).tolist()
    for shape in distinct:
        check_shape(given, shape)
    if SENSOR in corruption_names(given["corruption"]):
        sensor = resolve_sensor_options(
            given, lambda: original_frames(inputs.split), 1, context.choices.append
        )
        given = {**given, **sensor}
    suites = [suite for shape in distinct if (suite := suite_for(given, shape))]
    suite = min(suites, key=lambda suite: len(suite.corrupters))
    note_suite(suite, given, context)
    return suite, given


def _warn_of_lost_photon_counts(copies: Sequence[Copy], suite: Suite, context: LoadContext) -> None:
    """Warn if an 8-bit copy with shot noise has more photon counts than grey levels.

    `--degrade` has to recover the counts from the pixel values, which is then impossible.
    """
    severities = {
        copy.severity for copy in copies if (copy.corruption, copy.bits) == ("shot_noise", 8)
    }
    if severities - {0}:
        corrupter = suite.corrupters["shot_noise"]
        photons = corrupter.corruption.ladders[corrupter.ladder][min(severities - {0}) - 1]
        if photons > 255:
            message = f"8 bits cannot tell {photons} photon counts apart."
            context.note("depth", message, "--depth 16 keeps them.")


def _corrupted(
    image: Tensor, name: Path, suite: Suite, corruption: str, severity: int, seed: int
) -> Tensor:
    """Return a copy of `image` [C, H, W] with `corruption` from `suite` applied at `severity`.

    The noise is seeded by `seed` and the file's `name`, so adding or removing other files does not
    change it. Negative pixel values are corrupted as 0, and then added back.
    """
    key = torch.tensor([hash_key(os.fsencode(name.as_posix()).hex())])
    streams = Streams.of(key, seed, "files", severity)
    light, corrupter = image.clamp(min=0), suite.corrupters[corruption]
    return corrupter(light[None], torch.tensor([severity]), streams)[0] + (image - light)


def _write_copies(
    inputs: Originals, copies: Sequence[Copy], suite: Suite, seed: int, context: LoadContext
) -> None:
    """Corrupt, encode and write each of the `copies`, reading every input image only once."""
    with context.bar() as bar:
        tracked = bar.track(copies, description="corrupting")
        for row, copies_of_image in groupby(tracked, lambda copy: copy.row):
            image, name, channels_first = (
                inputs.image(row),
                inputs.names[row],
                inputs.has_channels_first(row),
            )
            for copy in copies_of_image:
                corrupted = _corrupted(image, name, suite, copy.corruption, copy.severity, seed)
                pixels = quantised(corrupted.mul_(inputs.white(row)), copy.bits)
                copy.path.parent.mkdir(parents=True, exist_ok=True)
                content = encoded(pixels, copy.path.suffix, channels_first=channels_first)
                write_atomically(copy.path, content, durable=False)


def _manifest_rows(
    inputs: Originals, copies: Sequence[Copy], root: Path, given: Options
) -> list[list[Any]]:
    """Return the rows of the copies' manifest, header first, with paths relative to `root`."""
    shared = {
        name: " ".join(map(str, value)) if isinstance(value, tuple) else value
        for name in ("ladder", "seed", *SENSOR_FLAGS)
        if (value := given.get(name)) is not None
    } | {COPIES_FORMAT: COPIES_VERSION}
    rows = []
    for copy in copies:
        applied = {
            "source": inputs.names[copy.row].as_posix(),
            "corruption": copy.corruption,
            "severity": copy.severity,
            "depth": copy.bits or "float32",
            "white_level": f"{inputs.white(copy.row) * max(1, 2**copy.bits - 1):.7g}",
            **shared,
        }
        taken = set(map(column_key, applied))
        for columns in inputs.rows[copy.row]:
            # An input column whose name clashes with a new one is kept as NAME_before.
            carried_over = {
                f"{name}_before" if column_key(name) in taken else name: cell
                for name, cell in columns.items()
            }
            rows.append({"path": copy.path.relative_to(root).as_posix(), **carried_over, **applied})
    names = list({name: None for row in rows for name in row})
    return [names, *([row.get(name, "") for name in names] for row in rows)]


def _contact_sheet(inputs: Originals, suite: Suite, seed: int) -> bytes:
    """Return a PNG picture with a column for each severity and rows for each corruption.

    With few corruptions, each gets several rows, which show different images.
    """
    count = min(len(inputs.files), max(1, _SHEET_ROWS // len(suite.corrupters)))
    rows = []
    for corruption in suite.corrupters:
        for row in (index * len(inputs.files) // count for index in range(count)):
            image, name = inputs.image(row), inputs.names[row]
            stride = max(1, max(image.shape[1:]) // 512)
            versions = (
                _corrupted(image, name, suite, corruption, n, seed) for n in range(SEVERITIES)
            )
            rows.append(
                (
                    corruption,
                    [version[:, ::stride, ::stride].clone().numpy() for version in versions],
                )
            )
    return sheet_png(rows, [f"severity {n}" for n in range(SEVERITIES)])
