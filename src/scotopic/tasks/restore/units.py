"""From a stack's own numbers to a restorer's, in which white is 1, and back."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from scotopic.data.context import LoadContext
from scotopic.data.io.formats.encode import quantised, written_bits
from scotopic.data.io.formats.stack_files import NewStack
from scotopic.data.io.formats.stacks import Stack, lowest_of
from scotopic.data.pixels.arrays import Pixels, largest_of, to_unit
from scotopic.data.pixels.white_level import stack_values
from scotopic.errors import InputError
from scotopic.tasks.restore.data.white import white_of_file
from scotopic.tasks.restore.model import Restorer
from scotopic.tasks.restore.stacks import restored_planes

_FAIR = 1e-3  # The share by which rounding may move a plane's mean.
_HALVINGS = 16


def check_channels(stack: Stack, model: Restorer) -> None:
    """A model of one channel takes each of a file's channels in turn."""
    found, wanted = stack.plane_shape[0], model.config.channels
    if wanted not in (1, found):
        raise InputError(
            f"{stack.name} has {found} channel{'s' * (found > 1)}, and the model takes {wanted}. "
            "Convert it; or if it is a stack of them, give --axes CYX."
        )


def restored_stack(
    model: Restorer, stack: Stack, context: LoadContext, *, float32: bool
) -> NewStack:
    """This reads the stack once for its white. Its planes are restored as they are asked for."""
    config, bits = model.config, _unit_bits(stack, model)
    own = stack_values(stack.planes(), stack.bits)
    white = white_of_file(stack.name, own, config.inputs.levels, context)
    scale = (white if config.alike else config.targets.white) * largest_of(bits)

    def planes() -> Iterator[Pixels]:
        with stack.reader() as read:
            for plane in restored_planes(model, stack, lambda n: to_unit(read(n)).div_(white)):
                yield _rounded(plane * scale, 0 if float32 else bits, config.source == "noisy")

    dtype = _rounded(torch.zeros(1), 0 if float32 else bits).dtype
    same_units = bits == stack.bits or (dtype.kind == "f" and scale > 1)
    return NewStack(stack, dtype, planes(), same_units)


def output_bits(stack: Stack, model: Restorer, *, float32: bool) -> int:
    """The depth of the output's type; 0 for floats."""
    return 0 if float32 else written_bits(_unit_bits(stack, model))


def _unit_bits(stack: Stack, model: Restorer) -> int:
    """The depth whose values the output has: the file's own, unless training's targets differed."""
    config = model.config
    bits = stack.bits if config.alike and stack.bits != 1 else config.targets.bits
    return 16 if 8 < bits < 15 and not stack.as_stored else bits  # A PNG declares no such depth.


def _rounded(plane: Tensor, bits: int, keep_means: bool = False) -> Pixels:
    """`plane` is in the output's numbers. It is clipped and rounded to `bits`, unless that is 0."""
    if written := written_bits(bits) if bits else 0:
        largest = largest_of(bits)
        limits = lowest_of(bits) * largest, largest
        if keep_means:
            plane = torch.stack([one + _fair_shift(one, limits) for one in plane])
        plane = plane.clamp(*limits).div_(2**written - 1)
    return quantised(plane, written)


def _fair_shift(values: Tensor, limits: tuple[float, float]) -> float:
    """What to add before rounding, which alone would make a smooth 1.3 counts 1 everywhere."""
    wanted, shift = float(values.mean(dtype=torch.float64).clamp(*limits)), 0.0
    for halvings in range(_HALVINGS):
        excess = float((values + shift).clamp_(*limits).round_().mean(dtype=torch.float64)) - wanted
        if abs(excess) <= max(_FAIR * abs(wanted), 0.5 / values.numel()):
            return shift
        shift -= math.copysign(0.5**halvings, excess)
    return shift
