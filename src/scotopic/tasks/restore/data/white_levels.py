"""Choose the white levels of inputs and targets.

The white level is the pixel value that is scaled to 1. It is the peak in PSNR, and the unit of the
corruptions' strengths.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scotopic.data.context import LoadContext
from scotopic.data.datasets.sources import format_failures
from scotopic.data.pixels.arrays import max_value_of
from scotopic.data.pixels.white_level import (
    ROUNDING,
    Levels,
    brightest,
    darkest,
    dataset_levels,
    training_white,
    training_whites,
    unknown_white_message,
    white_levels_of,
)
from scotopic.errors import InputError
from scotopic.tasks.restore.data.pairs import Pairs
from scotopic.tasks.restore.data.planes import Planes

_BRIGHT = 4  # Floats that stay below this are taken as fractions of white.


def with_inferred_white_levels(
    splits: Mapping[str, Pairs], context: LoadContext, *, shared: bool
) -> dict[str, Pairs]:
    """Infer the white and black levels from the training split, and apply them to all `splits`.

    With `shared`, inputs and targets get the same white level. That is needed when they are swapped
    in training.
    """
    train, given = splits["train"], _given_white_levels(splits["train"], context)
    titles = ("inputs", "targets") if train.paired else ("images",)
    black = _black_level(train, given[0])
    levels = [
        _training_levels(side, train, title, level, 0 if train.paired else black, context)
        for title, side, level in zip(titles, train.sides, given, strict=False)
    ]
    if shared:
        highest = max(side_levels.white for side_levels in levels)
        levels = [replace(side_levels, white=highest) for side_levels in levels]
    result = {}
    for name, split in splits.items():
        sides = list(zip(split.sides, levels, strict=False))
        whites = [training_whites(side.facts["values"], side_level) for side, side_level in sides]
        result[name] = replace(
            split.with_levels(levels, whites),
            black=black / (levels[0].deep or levels[0].level),
        )
    return result


def scale_to_model(
    pairs: Pairs, levels: Sequence[Levels], black: float, context: LoadContext
) -> Pairs:
    """Scale `pairs` to the white levels of a trained model, and return them.

    `levels` holds those of the model's inputs and targets, and `black` is its black level. Each
    file's own white level is inferred from them, unless the user gives `--white-level`. Raise an
    `InputError` that names the files for which that is not possible.
    """
    given, whites, reasons = _given_white_levels(pairs, context), [], {}
    if given[0] and levels[0].white != levels[1].white:
        given[1] = None  # As in `predict`, the outputs stay in the units of training's targets.
    for side, side_levels, level in zip(
        pairs.sides[: 1 + pairs.paired], levels, given, strict=False
    ):
        values = side.facts["values"]
        inferred, same_depth = (
            white_levels_of(values, side_levels, level),
            values["bits"] == side_levels.bits,
        )
        # If most files of this type have the model's white level, the ones that are too dark to
        # show theirs have it too.
        if same_depth.any() and (inferred[same_depth] == side_levels.white).mean() > 0.5:
            inferred[same_depth & np.isnan(inferred) & (values["high"] <= side_levels.ceiling)] = (
                side_levels.white
            )
        whites.append(np.nan_to_num(inferred, nan=side_levels.white))
        for row in pairs.rows[np.isnan(inferred[pairs.rows])].tolist():
            reasons[side.names[row]] = unknown_white_message(
                side.names[row], values[row], side_levels
            )
    if reasons:
        raise InputError(format_failures(reasons))
    values = pairs.inputs.facts["values"].copy()
    values["floor"] /= whites[0] * np.maximum(1, 2.0 ** values["bits"] - 1)
    pairs = pairs.with_levels(levels[: len(whites)], whites)
    return replace(pairs, black=min(black, darkest(values)))


def white_of_file(name: str, values: NDArray[Any], levels: Levels, context: LoadContext) -> float:
    """Infer one file's white level, as a fraction of the largest value of its type.

    `values` holds the file's statistics, as one `VALUES` record, and `levels` are those of the
    model's inputs. Raise an `InputError` with the file's `name` if the level cannot be inferred.
    """
    if np.isnan(white := float(white_levels_of(values, levels, context.options.white_level)[0])):
        raise InputError(unknown_white_message(name, values[0], levels))
    return white


def _black_level(train: Pairs, given: float | None) -> float:
    """Return the black level of the training inputs, in the files' own values.

    It is 0 unless the values are negative. The exception is float images without targets that
    exceed white (1, or the `given` level). They may have any offset, so their darkest value is
    used.
    """
    facts = train.inputs.facts[train.rows]
    bits, peak = brightest(facts["values"])
    lowest = darkest(facts["values"][facts["values"]["bits"] == bits])
    floating = not bits and not train.paired and peak > (given or 1) * ROUNDING
    return lowest if floating and peak > lowest else min(0, lowest)


def _given_white_levels(pairs: Pairs, context: LoadContext) -> list[float | None]:
    """Return the `--white-level` that applies to the inputs and to the targets.

    The option is a single number, so a side whose values are clearly in other units gets None.
    Raise an `InputError` if it suits neither side.
    """
    level = context.options.white_level
    if level is None:
        return [None, None]
    levels, peaks = list[float | None](), []
    for side in pairs.sides:
        facts = side.facts[pairs.rows]
        bits, peak = brightest(facts["values"])
        facts, largest = facts[facts["values"]["bits"] == bits], max_value_of(bits)
        offset = facts["low"].min() if not bits and not pairs.paired else 0
        too_low = (np.median(facts["mean"]) - offset) * largest > level
        unit_floats = pairs.paired and not bits and peak < _BRIGHT < level
        levels.append(None if too_low or unit_floats or 1 < largest < level else level)
        peaks.append(f"{peak:,.6g}")
    if not any(levels):
        raise InputError(
            f"--white-level {level:g} does not suit these files, whose values reach "
            f"{' and '.join(dict.fromkeys(peaks))}. Give the pixel value that means white in "
            "these files, or leave the option out."
        )
    return levels


def _training_levels(
    side: Planes, train: Pairs, title: str, given: float | None, black: float, context: LoadContext
) -> Levels:
    """Choose the white level of the training inputs or targets, unless it is `given`.

    If it is not the largest value of their type, a note that calls them `title` tells the user.
    `side` holds the planes of either the inputs or the targets of `train`. The black level `black`
    is subtracted from their brightest value first.
    """
    values = side.facts["values"][train.rows]
    bits, peak = brightest(values)
    level = given or training_white(values, bits, peak - black, any_range=True)
    if not given and level != max_value_of(bits):
        context.choices.append(
            f"The training {title} reach {peak:,.6g}, so their white is taken as {level:,.6g}; "
            "--white-level sets another."
        )
    return dataset_levels(values, level, bits, peak)
