"""Restore image files: each at its own size, plane by plane, into a file of the same name."""

import logging
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from scotopic.data.context import LoadContext, progress_bar
from scotopic.data.formats.decode import ImageFile
from scotopic.data.formats.encode import lossless_names
from scotopic.data.formats.stack_files import write_stacks
from scotopic.data.formats.stacks import Stack, open_stacks
from scotopic.data.formats.suffixes import MRC_SUFFIXES, is_microscope_file
from scotopic.data.given_pixels import is_pixels
from scotopic.data.inputs import Failures, checked_paths, image_files
from scotopic.data.walk import is_folder
from scotopic.errors import InputError, some
from scotopic.runs.files import atomically, check_writable
from scotopic.runs.models import SavedModel
from scotopic.runs.output import claimed
from scotopic.tasks.base import PredictionRequest
from scotopic.tasks.restore.arrays import restored_array
from scotopic.tasks.restore.model import Restorer, RestorerBlueprint
from scotopic.tasks.restore.units import check_channels, output_bits, restored_stack

log = logging.getLogger(__name__)


class Restored(NamedTuple):
    path: str
    output: Path


def predict(saved: SavedModel[RestorerBlueprint], request: PredictionRequest) -> Iterator[Any]:
    if not is_pixels(request.paths):
        return _files(saved, request)
    if request.out is not None:
        raise InputError("An array is returned, and no file is written. Give no out.")
    model = saved.build(Restorer).to(request.device)
    return iter([restored_array(model, request.paths, request.context)])


def _files(saved: SavedModel[RestorerBlueprint], request: PredictionRequest) -> Iterator[Restored]:
    """A folder's files keep their places under it. Those that fail are named at the end."""
    out, context, float32 = request.out, request.context, "float32" in request.switches
    if out is None:
        raise InputError("This model restores images. Give out a folder to write them to.")
    model, failures, done = saved.build(Restorer).to(request.device), Failures(), 0
    plan = _planned(checked_paths(request.paths), out, context, failures, model, float32)
    for _, output in plan:
        check_writable(output, overwrite=request.overwrite)
    with progress_bar() as bar:
        for stacks, output in bar.track(plan, description="restoring"):
            try:
                restored = [restored_stack(model, one, context, float32=float32) for one in stacks]
                with (
                    claimed(output, overwrite=request.overwrite),
                    atomically(output, durable=False) as file,
                ):
                    write_stacks(file, output.suffix, restored)
            except InputError as error:
                failures.add(str(error))
                continue
            done += 1
            yield Restored(stacks[0].path, output)
    for note in context.notes:
        log.warning(note)
    failures.check(*[f"The other {done:,} are in {out}."] * bool(done))


def print_predictions(rows: Iterable[Restored], out: Path) -> None:
    total = sum(1 for _ in rows)
    print(f"Restored {total:,} file{'s' * (total != 1)} into {out}")


def _planned(
    paths: list[Path],
    out: Path,
    context: LoadContext,
    failures: Failures,
    model: Restorer,
    float32: bool,
) -> list[tuple[list[Stack], Path]]:
    """Each file's stacks, and where they go."""
    if out.suffix.lower() == ".csv" or out.is_file():
        raise InputError(f"This model writes images, and --out is {out}. Name a folder.")
    files, names = [], []
    for path in paths:
        if path.is_dir() and out.resolve().is_relative_to(path.resolve()):
            raise InputError(
                f"{out} lies inside {path}, and would be restored too. Choose another."
            )
        for file in image_files([path], context, failures):
            try:
                stacks = open_stacks(ImageFile(file), context.options.axes)
                for stack in stacks:
                    check_channels(stack, model)
            except InputError as error:
                failures.add(str(error))
                continue
            files.append(stacks)
            name = Path(file).relative_to(path) if is_folder(path) else Path(path.name)
            names.append(Path(path.resolve().name, name) if is_folder(path) and paths[1:] else name)
    suffixes = [_suffix(first, output_bits(first, model, float32=float32)) for first, *_ in files]
    outputs = [out / name for name in lossless_names(names, suffixes)]
    _check_distinct([first.path for first, *_ in files], outputs)
    return list(zip(files, outputs, strict=True))


def _check_distinct(paths: list[str], outputs: list[Path]) -> None:
    sources = set(map(os.path.realpath, paths))
    if own := [output for output in outputs if os.path.realpath(output) in sources]:
        raise InputError(f"That would write over the input {some(own)}. Choose another --out.")
    first: dict[str, int] = {}
    for place, output in enumerate(outputs):
        if (other := first.setdefault(str(output).casefold(), place)) != place:
            raise InputError(
                f"{paths[other]} and {paths[place]} would both become {output}. "
                "Give the folder that holds them both, or restore them separately."
            )


def _suffix(stack: Stack, bits: int) -> str:
    """Of a format that holds the result exactly."""
    own = Path(stack.path).suffix
    if own.lower() in (".tif", ".tiff", ".npy", *MRC_SUFFIXES):
        return own
    if is_microscope_file(stack.path):
        return ".tif" if Path(stack.path).stem.lower().endswith(".ome") else ".ome.tif"
    if stack.as_stored and stack.ome:
        return ".ome.tif"
    if len(stack) > 1 or stack.plane_shape[0] not in (1, 3) or bits not in (8, 16):
        return ".tif"
    return own if own.lower() == ".png" else ".png"
