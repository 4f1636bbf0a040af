"""Restore a stack, converting from the file's own values to the model's units and back.

In the model's units, white is 1.
"""

from collections.abc import Iterator

import numpy as np

from scotopic.data.context import LoadContext
from scotopic.data.io.formats.stack_files import NewStack
from scotopic.data.io.formats.stacks import Stack, lowest_of
from scotopic.data.pixels.arrays import Pixels, max_value_of, to_unit
from scotopic.data.pixels.white_level import stack_values
from scotopic.errors import InputError
from scotopic.tasks.restore.data.white_levels import white_of_file
from scotopic.tasks.restore.model import Restorer
from scotopic.tasks.restore.movie.stacks import apply_movie_filter, filtered_axis
from scotopic.tasks.restore.output_types import in_dtype
from scotopic.tasks.restore.stacks import restored_planes
from scotopic.tasks.restore.unmeasured import UnchangedPixels

_FILTERED = (
    "Time series are denoised with the movie filter, and not with the trained network. "
    "`scotopic denoise` does the same without a model, and reports what survives."
)


def check_channels(stack: Stack, model: Restorer) -> None:
    """Raise an `InputError` unless `model` can take the channels of `stack`.

    The counts must be equal, except that a one-channel model restores each channel separately.
    """
    file_channels, model_channels = stack.plane_shape[0], model.config.channels
    if model_channels not in (1, file_channels):
        noun = "channels" if file_channels > 1 else "channel"
        raise InputError(
            f"{stack.name} has {file_channels} {noun}, and the model takes {model_channels}. "
            "Convert the file. If it stores its channels as the planes of a stack, give --axes CYX."
        )


def restored_stack(
    model: Restorer,
    stack: Stack,
    context: LoadContext,
    dtype: np.dtype[np.generic],
    unchanged: UnchangedPixels,
    *,
    clip: bool,
) -> NewStack:
    """Restore `stack`, and return a new stack whose planes of `dtype` are computed on demand.

    The stack is first read once to find its white level. With `clip`, the outputs of a model that
    was trained with targets are limited to the range of the targets' type, as they are when it is
    scored. If the model was trained with the movie filter on, a time series is denoised by that
    filter instead of by the network, and a note is added to `context`. The pixels that the
    network leaves as they are get counted in `unchanged`.
    """
    config, bits = model.config, output_bits(stack, model)
    statistics = stack_values(stack.planes(), stack.bits)
    white = white_of_file(stack.name, statistics, config.inputs.levels, context)
    largest, is_denoiser = max_value_of(bits), config.source == "noisy"
    scale = (white if config.alike else config.targets.white) * largest
    axis = filtered_axis(stack.layout, stack.plane_shape, config.axis)

    def planes() -> Iterator[Pixels]:
        with stack.reader() as read:
            if config.movie_filter and axis:
                context.choices.append(_FILTERED)
                results = apply_movie_filter(stack, read, axis)
                factor = scale / white / max_value_of(stack.bits)
            else:
                results = restored_planes(
                    model, stack, lambda n: to_unit(read(n)).div_(white), unchanged
                )
                factor = scale
            for plane in results:
                values = plane * factor
                if clip and bits and not is_denoiser:
                    values.clamp_(lowest_of(bits) * largest, largest)
                yield in_dtype(values, bits, dtype, keep_means=is_denoiser)

    same_units = bits == stack.bits or (dtype.kind == "f" and scale > 1)
    return NewStack(stack, dtype, planes(), same_units)


def output_bits(stack: Stack, model: Restorer) -> int:
    """Return the bit depth in whose range the restored values lie, or 0 for floats.

    This is the file's own depth, unless the model's targets had other units than its inputs.
    """
    config = model.config
    bits = stack.bits if config.alike and stack.bits != 1 else config.targets.bits
    # A PNG cannot declare a depth of 9 to 14 bits, so it uses all 16.
    return 16 if 8 < bits < 15 and not stack.as_stored else bits
