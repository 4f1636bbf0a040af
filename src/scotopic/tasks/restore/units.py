"""From a stack's own numbers to a restorer's, in which white is 1, and back."""

from collections.abc import Iterator

import numpy as np

from scotopic.data.context import LoadContext
from scotopic.data.io.formats.stack_files import NewStack
from scotopic.data.io.formats.stacks import Stack, lowest_of
from scotopic.data.pixels.arrays import Pixels, largest_of, to_unit
from scotopic.data.pixels.white_level import stack_values
from scotopic.errors import InputError
from scotopic.tasks.restore.data.white import white_of_file
from scotopic.tasks.restore.model import Restorer
from scotopic.tasks.restore.movie.stacks import filtered, filtered_axis
from scotopic.tasks.restore.output_types import in_dtype
from scotopic.tasks.restore.stacks import restored_planes

_FILTERED = (
    "Time series are denoised with the movie filter, and not with the trained network. "
    "`scotopic denoise` does the same without a model, and reports what survives."
)


def check_channels(stack: Stack, model: Restorer) -> None:
    """A model of one channel takes each of a file's channels in turn."""
    found, wanted = stack.plane_shape[0], model.config.channels
    if wanted not in (1, found):
        raise InputError(
            f"{stack.name} has {found} channel{'s' * (found > 1)}, and the model takes {wanted}. "
            "Convert it; or if it is a stack of them, give --axes CYX."
        )


def restored_stack(
    model: Restorer, stack: Stack, context: LoadContext, dtype: np.dtype[np.generic], *, clip: bool
) -> NewStack:
    """Restore `stack` into planes of `dtype`, which are computed as they are asked for.

    This reads the stack once for its white. With `clip`, a model that learned from targets stays
    within the range of their type, as it does when it is scored.
    """
    config, bits = model.config, unit_bits(stack, model)
    own = stack_values(stack.planes(), stack.bits)
    white = white_of_file(stack.name, own, config.inputs.levels, context)
    largest, is_denoiser = largest_of(bits), config.source == "noisy"
    scale = (white if config.alike else config.targets.white) * largest
    axis = filtered_axis(stack.layout, stack.plane_shape, config.axis)

    def planes() -> Iterator[Pixels]:
        with stack.reader() as read:
            if config.movie_filter and axis:
                context.choices.append(_FILTERED)
                results = filtered(stack, read, axis)
                factor = scale / white / largest_of(stack.bits)
            else:
                results = restored_planes(model, stack, lambda n: to_unit(read(n)).div_(white))
                factor = scale
            for plane in results:
                values = plane * factor
                if clip and bits and not is_denoiser:
                    values.clamp_(lowest_of(bits) * largest, largest)
                yield in_dtype(values, bits, dtype, keep_means=is_denoiser)

    same_units = bits == stack.bits or (dtype.kind == "f" and scale > 1)
    return NewStack(stack, dtype, planes(), same_units)


def unit_bits(stack: Stack, model: Restorer) -> int:
    """Return the depth whose values the output has: the file's own, unless the targets differed."""
    config = model.config
    bits = stack.bits if config.alike and stack.bits != 1 else config.targets.bits
    return 16 if 8 < bits < 15 and not stack.as_stored else bits  # A PNG declares no such depth.
