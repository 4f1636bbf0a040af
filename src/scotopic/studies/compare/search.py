"""Generate the trials of a hyperparameter search, and score them on validation images."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from torch.quasirandom import SobolEngine

from scotopic.methods.registry import AUTO, method_class, options_of
from scotopic.options.checks import Options, bare_type
from scotopic.options.train import TrainOptions
from scotopic.runs.results import Results
from scotopic.training.epoch_selection import validation_score

_RATE_FACTORS = (1 / 4, 8)


def trials_of(given: Options, resolved: Options, count: int) -> list[Options]:
    """List up to `count` trials of a hyperparameter search, each as the options that it changes.

    The first is empty, and stands for the `resolved` options as they are. The others spread evenly
    over the learning rate and the method's search ranges. Every arm tries the same multiples of its
    learning rate. Options that the user has `given` are not searched.
    """
    rates = tuple(resolved["lr"] * factor for factor in _RATE_FACTORS)
    ranges: dict[str, Sequence[float | str]] = {"lr": rates}
    method = method_class(resolved["method"])
    if given["method"] != AUTO:
        ranges |= method.search
    whole = [name for name, kind in options_of(method).items() if bare_type(kind) is int]
    points = SobolEngine(len(ranges)).draw(count)[1:].tolist()  # The first is a corner.
    trials: list[Options] = [{}]
    for point in points:
        trial = {
            name: _value(values, share, whole=name in whole)
            for (name, values), share in zip(ranges.items(), point, strict=True)
            if name not in given
        }
        trial = {name: value for name, value in trial.items() if value != resolved[name]}
        if trial not in trials:
            trials.append(trial)
    return trials


def _value(values: Sequence[Any], share: float, *, whole: bool) -> Any:
    """Map `share` in 0..1 to an item of a list, or into a (low, high) range on a log scale.

    With `whole`, a value from a range is rounded to an integer, and otherwise to two digits.
    """
    if isinstance(values, list):
        return values[int(share * len(values))]
    low, high = values
    value = low * (high / low) ** share
    return round(value) if whole else float(f"{value:.2g}")


def trial_score(results: Results) -> float:
    """Return the validation score by which a search ranks a run.

    This is the score that selects the run's epoch. Under --select last, it is the worst group's.
    """
    options = TrainOptions.from_flat(results["options"])
    select = "worst" if options.select == "last" else options.select
    return validation_score(
        results["val"],
        replace(
            options,
            select=select,
            min_group_size=min(options.min_group_size, results["val"]["images"]),
        ),
    )
