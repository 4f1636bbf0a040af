"""Denoise a file or a folder of files, and write the results and the report."""

from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, NamedTuple

import numpy as np

from scotopic.data.context import progress_bar
from scotopic.data.inputs.files import Failures, checked_paths
from scotopic.data.io.formats.encode import lossless_names
from scotopic.data.io.formats.stack_files import NewStack, write_stacks
from scotopic.data.io.formats.stacks import Stack
from scotopic.data.io.walk import is_folder, is_restorable
from scotopic.data.pixels.arrays import Pixels, max_value_of
from scotopic.errors import InputError
from scotopic.runs.files import atomically, check_writable
from scotopic.runs.output import lock_output_file
from scotopic.tasks.denoise.job import Job
from scotopic.tasks.denoise.results import DenoiseResults, WrittenFile
from scotopic.tasks.denoise.stacks import check_stack, denoise_stack
from scotopic.tasks.restore.output_types import in_dtype, output_dtype, output_suffix
from scotopic.tasks.restore.outputs import check_distinct, list_stacks

_TIFF = (".tif", ".tiff")


class _Planned(NamedTuple):
    """One input file's stacks, with the paths of its result and of its uncertainty map."""

    stacks: list[Stack]
    output: Path
    uncertainty: Path | None


def denoise_files(path: Path, out: Path, job: Job, *, keep_dtype: bool) -> DenoiseResults:
    """Denoise the file or folder `path` into `out`, write the report, and return its results.

    A file that fails does not stop the others. One `InputError` at the end names all that failed.
    With `keep_dtype`, the results are rounded to the inputs' type instead of being written more
    precisely.
    """
    failures, written = Failures(), list[WrittenFile]()
    plan = _plan(path, out, job, failures, keep_dtype=keep_dtype)
    if not plan:
        failures.check()
    report = (
        out / "report.html" if is_folder(path) else _sibling_path(plan[0].output, "report", ".html")
    )
    targets = [(item.stacks[0].path, output) for item in plan for output in item[1:] if output]
    check_distinct(*zip(*targets, strict=True))
    for output in (*(output for _, output in targets), report, report.with_suffix(".json")):
        check_writable(output, overwrite=job.overwrite)
    with progress_bar() as bar:
        total = sum(len(stack) for item in plan for stack in item.stacks)
        job.on_progress = partial(bar.advance, bar.add_task("denoising", total=total))
        for item in plan:
            try:
                written.append(_denoise_file(item, job, keep_dtype=keep_dtype))
            except InputError as error:
                failures.add(str(error))
    if not written:
        failures.check()
    from scotopic.tasks.denoise.report import write_report  # It imports matplotlib.

    job.show_notes()
    results = write_report(report, job, written)
    failures.check(f"The other {len(written):,} are in {out}.")
    return results


def _plan(
    path: Path, out: Path, job: Job, failures: Failures, *, keep_dtype: bool
) -> list[_Planned]:
    """Open the files under `path`, and decide where each one's results will be written.

    `out` is a folder, or may name the output file if `path` is a single file. Files that cannot be
    opened or are too small are added to `failures`.
    """
    paths = checked_paths(path, is_restorable)
    if is_folder(path) and (out.is_file() or is_restorable(str(out))):
        raise InputError(f"{path} is a folder, so --out must name a folder too, and not {out}.")
    listed = list(list_stacks(paths, out, job.context, failures, check_stack))
    first_stacks = [stacks[0] for stacks, _ in listed]
    suffixes = [output_suffix(first, first.bits, keep_dtype=keep_dtype) for first in first_stacks]
    outputs = [out / name for name in lossless_names([name for _, name in listed], suffixes)]
    is_file = out.is_file() or (is_restorable(str(out)) and not out.is_dir())
    if listed and not is_folder(path) and is_file:
        if out.exists():
            check_distinct([first_stacks[0].path], [out])
        _check_format(out, listed[0][0], suffixes[0])
        outputs = [out]
    pairs = zip(listed, outputs, strict=True)
    return [
        _Planned(stacks, output, _uncertainty_of(output) if job.uncertainty else None)
        for (stacks, _), output in pairs
    ]


def _uncertainty_of(output: Path) -> Path:
    """Return the path of the uncertainty map that belongs to the result `output`."""
    suffix = ".tif" if output.suffix.lower() == ".png" else _suffix_of(output)
    return _sibling_path(output, "uncertainty", suffix)


def _check_format(out: Path, stacks: list[Stack], default_suffix: str) -> None:
    """Raise an `InputError` if the format of the file `out` cannot hold the result exactly.

    `default_suffix` is the one that the result for `stacks` would get in an output folder.
    """
    allowed = {Path(f"name{default_suffix}").suffix.lower()}
    if len(stacks) == 1 or allowed & {*_TIFF}:
        allowed |= {*_TIFF}
    if len(stacks) == 1:
        allowed.add(".npy")
    if out.suffix.lower() not in allowed:
        raise InputError(
            f"The result for {stacks[0].path} cannot be written as {out.suffix} without loss. "
            f"Give --out a folder, or a name that ends in {' or '.join(sorted(allowed))}."
        )


def _suffix_of(path: Path) -> str:
    """Return the suffix of `path`, treating one such as `.ome.tif` as a single suffix."""
    return "".join(path.suffixes[-2:]) if path.stem.lower().endswith(".ome") else path.suffix


def _sibling_path(output: Path, kind: str, suffix: str) -> Path:
    """Return the path `NAME.{kind}{suffix}` in the same folder as the file `output`."""
    return output.with_name(f"{output.name.removesuffix(_suffix_of(output))}.{kind}{suffix}")


def _denoise_file(item: _Planned, job: Job, *, keep_dtype: bool) -> WrittenFile:
    """Denoise one planned file, write its result and any uncertainty map, and return the paths."""
    stacks, output, uncertainty = item
    job.scratch = str(output.parent)  # The system's temporary folder may lie in memory.
    with ExitStack() as files:
        files.enter_context(lock_output_file(output, overwrite=job.overwrite))
        widths = files.enter_context(TemporaryFile(dir=job.scratch))
        results = [
            _denoised_stack(stack, output, job, widths, keep_dtype=keep_dtype) for stack in stacks
        ]
        write_stacks(files.enter_context(atomically(output, durable=False)), output.suffix, results)
        if uncertainty:
            widths.seek(0)
            maps = [
                NewStack(
                    stack,
                    np.dtype(np.float32),
                    _read_uncertainty(widths, stack, new),
                    same_units=False,
                )
                for stack, new in zip(stacks, results, strict=True)
            ]
            with atomically(uncertainty, durable=False) as file:
                write_stacks(file, uncertainty.suffix, maps)
    if not uncertainty and (stale := _uncertainty_of(output)).exists():
        job.note(
            f"{stale} belongs to an earlier result, and does not describe the new one. Add "
            "--uncertainty to replace it."
        )
    return {
        "input": stacks[0].path,
        "output": str(output),
        "uncertainty": str(uncertainty) if uncertainty else None,
    }


def _denoised_stack(
    stack: Stack, output: Path, job: Job, widths: IO[bytes], *, keep_dtype: bool
) -> NewStack:
    """Return the denoised `stack`, whose planes are computed on demand for the file `output`.

    If uncertainty is requested, each plane's interval half-widths are appended to the temporary
    file `widths`.
    """
    dtype = output_dtype(output.suffix, stack.bits, keep_dtype=keep_dtype)
    if output.suffix.lower() == ".png" and not keep_dtype:
        job.note(
            "8-bit pictures are written as 16-bit PNG, in which 255 becomes 65535. "
            "--keep-dtype rounds them to 8 bits, and a .tif file keeps their own units."
        )

    def planes() -> Iterator[Pixels]:
        for result in denoise_stack(stack, job):
            if job.uncertainty:
                widths.write(result[1].contiguous().numpy().data)
            yield in_dtype(result[0], stack.bits, dtype, keep_means=True)

    return NewStack(stack, dtype, planes())


def _read_uncertainty(widths: IO[bytes], stack: Stack, result: NewStack) -> Iterator[Pixels]:
    """Yield a stack's uncertainty planes from the file `widths`, in the units of its `result`."""
    stretched = result.dtype == np.uint16 and stack.bits <= 8
    scale = np.float32(max_value_of(16) / max_value_of(stack.bits) if stretched else 1)
    for _ in range(len(stack)):
        plane = np.frombuffer(widths.read(4 * int(np.prod(stack.plane_shape))), np.float32)
        yield scale * plane.reshape(stack.plane_shape)
