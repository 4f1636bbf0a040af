"""Find the stacks in the files that are to be restored, and check where their results go."""

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from scotopic.data.context import LoadContext
from scotopic.data.inputs.files import Failures, image_files
from scotopic.data.io.formats.decode import ImageFile
from scotopic.data.io.formats.stacks import Stack, open_stacks
from scotopic.data.io.walk import is_folder, is_restorable
from scotopic.errors import InputError, abbreviated_list


def list_stacks(
    paths: Sequence[Path],
    out: Path,
    context: LoadContext,
    failures: Failures,
    check: Callable[[Stack], None],
    *,
    override_axes: bool = True,
) -> Iterator[tuple[list[Stack], Path]]:
    """Open the image files under `paths`, and yield each one's stacks and its output name.

    The name is relative to the output folder `out`. A file that cannot be opened, or for which
    `check` raises an `InputError`, is added to `failures` and skipped. With `override_axes`, the
    `--axes` option replaces the axes that a file names itself.
    """
    for path in paths:
        if path.is_dir() and out.resolve().is_relative_to(path.resolve()):
            raise InputError(
                f"The output folder {out} lies inside {path}, so the results would be read as "
                "inputs too. Choose an --out outside that folder."
            )
        for file in image_files([path], context, failures, is_restorable):
            try:
                stacks = open_stacks(
                    ImageFile(file),
                    context.options.axes,
                    override=override_axes,
                    dataset=context.options.hdf5_dataset,
                    on_unread=failures.add,
                )
                for stack in stacks:
                    check(stack)
            except InputError as error:
                failures.add(str(error))
                continue
            name = Path(file).relative_to(path) if is_folder(path) else Path(path.name)
            yield stacks, Path(path.resolve().name, name) if is_folder(path) and paths[1:] else name


def check_distinct(paths: Sequence[str], outputs: Sequence[Path]) -> None:
    """Raise an `InputError` if an output file would overwrite an input or another output.

    `paths[i]` is the input from which `outputs[i]` is made.
    """
    sources = {_identity(path) for path in paths}
    if overwritten := [
        output for output in outputs if output.exists() and _identity(output) in sources
    ]:
        raise InputError(
            f"The output would write over the input {abbreviated_list(overwritten)}. Choose "
            "another --out."
        )
    first: dict[str, int] = {}
    for place, output in enumerate(outputs):
        if (other := first.setdefault(str(output).casefold(), place)) != place:
            raise InputError(
                f"{paths[other]} and {paths[place]} would both become {output}. "
                "Give the folder that holds them both, or restore them separately."
            )


def _identity(path: str | Path) -> tuple[int, int | str]:
    """Identify a file by its device and inode, which links and letter case do not change."""
    status = Path(path).stat()
    return status.st_dev, status.st_ino or os.path.realpath(path)
