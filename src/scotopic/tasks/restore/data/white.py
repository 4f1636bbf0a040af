"""Give inputs and targets their white, which is PSNR's peak and the unit of corruptions."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scotopic.data.context import LoadContext
from scotopic.data.datasets.sources import all_of
from scotopic.data.pixels.arrays import largest_of
from scotopic.data.pixels.white_level import (
    ROUNDING,
    Levels,
    brightest,
    darkest,
    in_own_set,
    of_a_set,
    training_white,
    untold,
    whites_of,
)
from scotopic.errors import InputError
from scotopic.tasks.restore.data.pairs import Pairs
from scotopic.tasks.restore.data.planes import Planes

_BRIGHT = 4  # Floats under it are shares of white.


def with_own_white(
    splits: Mapping[str, Pairs], context: LoadContext, *, shared: bool
) -> dict[str, Pairs]:
    """From the training pairs. Sides that change places have one white, which is `shared`."""
    train, given = splits["train"], _given(splits["train"], context)
    titles = ("inputs", "targets") if train.paired else ("images",)
    black = _black(train, given[0])
    levels = [
        _levels(side, train, title, level, 0 if train.paired else black, context)
        for title, side, level in zip(titles, train.sides, given, strict=False)
    ]
    if shared:
        levels = [replace(one, white=max(one.white for one in levels)) for one in levels]
    found = {}
    for name, split in splits.items():
        sides = list(zip(split.sides, levels, strict=False))
        whites = [in_own_set(side.facts["values"], one) for side, one in sides]
        found[name] = replace(
            split.with_levels(levels, whites),
            black=black / (levels[0].deep or levels[0].level),
        )
    return found


def for_model(pairs: Pairs, levels: Sequence[Levels], black: float, context: LoadContext) -> Pairs:
    """Under the `levels` of a model's two sides, unless the user gives these files' own."""
    given, whites, reasons = _given(pairs, context), [], {}
    if given[0] and levels[0].white != levels[1].white:
        given[1] = None  # As in `predict`, the outputs stay in the units of training's targets.
    for side, one, level in zip(pairs.sides[: 1 + pairs.paired], levels, given, strict=False):
        values = side.facts["values"]
        told, alike = whites_of(values, one, level), values["bits"] == one.bits
        if alike.any() and (told[alike] == one.white).mean() > 0.5:  # Then the dark ones do too.
            told[alike & np.isnan(told) & (values["high"] <= one.ceiling)] = one.white
        whites.append(np.nan_to_num(told, nan=one.white))
        for row in pairs.rows[np.isnan(told[pairs.rows])].tolist():
            reasons[side.names[row]] = untold(side.names[row], values[row], one)
    if reasons:
        raise InputError(all_of(reasons))
    values = pairs.inputs.facts["values"].copy()
    values["floor"] /= whites[0] * np.maximum(1, 2.0 ** values["bits"] - 1)
    pairs = pairs.with_levels(levels[: len(whites)], whites)
    return replace(pairs, black=min(black, darkest(values)))


def white_of_file(name: str, values: NDArray[Any], levels: Levels, context: LoadContext) -> float:
    """As a share of the largest value of the file's type. `values` are its `VALUES` [1]."""
    if np.isnan(white := float(whites_of(values, levels, context.options.white_level)[0])):
        raise InputError(untold(name, values[0], levels))
    return white


def _black(train: Pairs, given: float | None) -> float:
    """In the inputs' own numbers. Clean floats that are no shares of white may have any offset."""
    facts = train.inputs.facts[train.rows]
    bits, peak = brightest(facts["values"])
    lowest = darkest(facts["values"][facts["values"]["bits"] == bits])
    floating = not bits and not train.paired and peak > (given or 1) * ROUNDING
    return lowest if floating and peak > lowest else min(0, lowest)


def _given(pairs: Pairs, context: LoadContext) -> list[float | None]:
    """`--white-level` for each side. It is one number, so a side in other units gets None."""
    level = context.options.white_level
    if level is None:
        return [None, None]
    found, peaks = list[float | None](), []
    for side in pairs.sides:
        facts = side.facts[pairs.rows]
        bits, peak = brightest(facts["values"])
        facts, largest = facts[facts["values"]["bits"] == bits], largest_of(bits)
        offset = facts["low"].min() if not bits and not pairs.paired else 0
        too_low = (np.median(facts["mean"]) - offset) * largest > level
        unit_floats = pairs.paired and not bits and peak < _BRIGHT < level
        found.append(None if too_low or unit_floats or 1 < largest < level else level)
        peaks.append(f"{peak:,.6g}")
    if not any(found):
        raise InputError(
            f"--white-level {level:g} does not suit these files, whose values reach "
            f"{' and '.join(dict.fromkeys(peaks))}. Give their value of white, or leave it out."
        )
    return found


def _levels(
    side: Planes, train: Pairs, title: str, given: float | None, black: float, context: LoadContext
) -> Levels:
    values = side.facts["values"][train.rows]
    bits, peak = brightest(values)
    level = given or training_white(values, bits, peak - black, any_range=True)
    if not given and level != largest_of(bits):
        context.choices.append(
            f"The training {title} reach {peak:,.6g}, so their white is taken as {level:,.6g}; "
            "--white-level sets another."
        )
    return of_a_set(values, level, bits, peak)
