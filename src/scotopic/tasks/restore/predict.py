"""Restore image files: each at its own size, plane by plane, into a file of the same name."""

from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import cast

from torch import Tensor

from scotopic.data.context import LoadContext, progress_bar
from scotopic.data.inputs.files import Failures, Paths, checked_paths
from scotopic.data.inputs.in_memory import is_pixels
from scotopic.data.io.formats.encode import lossless_names
from scotopic.data.io.formats.stack_files import NewStack, write_stacks
from scotopic.data.io.formats.stacks import Stack
from scotopic.data.io.walk import is_restorable
from scotopic.data.pixels.arrays import Pixels
from scotopic.errors import InputError
from scotopic.inference.backend import Backend, PredictSettings
from scotopic.inference.results import Restored
from scotopic.messages import log
from scotopic.runs.files import atomically, check_writable
from scotopic.runs.models import SavedModel
from scotopic.runs.output import lock_output_file
from scotopic.tasks.restore.arrays import restored_array
from scotopic.tasks.restore.file_units import check_channels, output_bits, restored_stack
from scotopic.tasks.restore.model import Restorer, RestorerConfig
from scotopic.tasks.restore.output_types import output_dtype, output_suffix
from scotopic.tasks.restore.outputs import check_distinct, list_stacks
from scotopic.tasks.restore.report import ESTIMATED_BRIGHTNESS
from scotopic.tasks.restore.unmeasured import UnchangedPixels


class RestoringBackend(Backend[Restored | Pixels | Tensor]):
    """The implementation of `predict` for a restoration model, for both files and arrays."""

    def __init__(self, saved: SavedModel[RestorerConfig], settings: PredictSettings) -> None:
        super().__init__(settings)
        if {"float32", "keep_dtype"} <= {*settings.switches}:
            raise InputError(
                "--float32 and --keep-dtype ask for different output types. Remove one of them."
            )
        self._model = saved.build(Restorer).to(settings.device)
        self._noted_unchanged = False  # A loop over arrays reports such pixels only once.

    def run(
        self, inputs: object, out: Path | None, *, overwrite: bool
    ) -> Iterator[Restored | Pixels | Tensor]:
        """Restore `inputs`, and return an iterator over the results.

        Files are written into the folder `out`, and each gives a `Restored` with its paths. An
        array gives a restored array, and takes no `out`.
        """
        if is_pixels(inputs):
            if out is not None:
                raise InputError(
                    "The result for an array is returned as an array, and no file is written. "
                    "Remove the `out` argument."
                )
            return self.frames(inputs)
        if out is None:
            raise InputError(
                "This model restores images, so it needs a folder to write them to. Give --out, "
                "or `out` in Python."
            )
        paths = checked_paths(cast(Paths, inputs), is_restorable)
        return self._files(paths, out, overwrite=overwrite)

    def frames(self, inputs: object) -> Iterator[Pixels | Tensor]:
        """Restore one array or an iterable of arrays, and yield each result."""
        context = LoadContext(self.settings.data)
        is_several = isinstance(inputs, Iterable) and not is_pixels(inputs)
        for array in cast(Iterable[object], inputs) if is_several else [inputs]:
            if not is_pixels(array):
                raise InputError(
                    "This model restores arrays here, and was given something else. "
                    "To restore files, call `predict` with their paths and an `out` folder."
                )
            unchanged = UnchangedPixels()
            restored = restored_array(self._model, array, context, unchanged)
            if unchanged.total and not self._noted_unchanged:
                log.info(unchanged.note())
                self._noted_unchanged = True
            yield restored

    def print_results(self, results: Iterable[object], out: Path) -> None:
        """Consume `results`, which restores the files, and print how many were written."""
        total = sum(1 for _ in results)
        print(f"Restored {total:,} {'file' if total == 1 else 'files'} into {out}")

    def _files(self, paths: list[Path], out: Path, *, overwrite: bool) -> Iterator[Restored]:
        """Restore the files under `paths` into `out`, keeping their subfolders, and yield each one.

        A file that fails does not stop the others. All failures are raised together at the end.
        """
        model, unchanged = self._model, UnchangedPixels()
        context, failures, done = LoadContext(self.settings.data), Failures(), 0
        plan = _plan_outputs(paths, out, context, failures, model, self.settings)
        for _, output in plan:
            check_writable(output, overwrite=overwrite)
        with progress_bar() as bar:
            for stacks, output in bar.track(plan, description="restoring"):
                try:
                    restored = [
                        self._restored(stack, output, context, unchanged) for stack in stacks
                    ]
                    with (
                        lock_output_file(output, overwrite=overwrite),
                        atomically(output, durable=False) as file,
                    ):
                        write_stacks(file, output.suffix, restored)
                except InputError as error:
                    failures.add(str(error))
                    continue
                done += 1
                yield Restored(stacks[0].path, output)
        if model.config.brightness == "estimate":
            context.choices.append(ESTIMATED_BRIGHTNESS)
        self.show_new(context)
        if unchanged.total:
            log.info(unchanged.note())
        failures.check(*([f"The other {done:,} are in {out}."] if done else []))

    def _restored(
        self, stack: Stack, output: Path, context: LoadContext, unchanged: UnchangedPixels
    ) -> NewStack:
        """Return the restored `stack`, in the data type that suits the file `output`."""
        switches, bits = self.settings.switches, output_bits(stack, self._model)
        dtype = output_dtype(output.suffix, bits, keep_dtype="keep_dtype" in switches)
        if output.suffix.lower() == ".png" and "keep_dtype" not in switches:
            context.choices.append(
                "8-bit pictures are written as 16-bit PNG, in which 255 becomes 65535. "
                "--keep-dtype rounds them to 8 bits, and --float32 writes TIFF in their own units."
            )
        return restored_stack(
            self._model, stack, context, dtype, unchanged, clip="float32" not in switches
        )


def _plan_outputs(
    paths: list[Path],
    out: Path,
    context: LoadContext,
    failures: Failures,
    model: Restorer,
    settings: PredictSettings,
) -> list[tuple[list[Stack], Path]]:
    """Return each input file's stacks, with the path to which its result will be written."""
    if out.suffix.lower() == ".csv" or out.is_file():
        raise InputError(f"This model writes images, and --out is {out}. Name a folder.")
    check = partial(check_channels, model=model)
    listed = [*list_stacks(paths, out, context, failures, check, override_axes=settings.axes_given)]
    files, names = [stacks for stacks, _ in listed], [name for _, name in listed]
    float32, keep_dtype = "float32" in settings.switches, "keep_dtype" in settings.switches
    suffixes = [
        output_suffix(first, 0 if float32 else output_bits(first, model), keep_dtype=keep_dtype)
        for first, *_ in files
    ]
    outputs = [out / name for name in lossless_names(names, suffixes)]
    check_distinct([first.path for first, *_ in files], outputs)
    return list(zip(files, outputs, strict=True))
