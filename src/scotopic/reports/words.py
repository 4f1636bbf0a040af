"""Figures as sentences, the same in the terminal and in the report."""

from collections.abc import Mapping
from typing import Any

from scotopic.errors import some
from scotopic.options.noise import SENSOR, named

Results = Mapping[str, Any]

_SETS = {"standard": "the standard corruptions", "all": "all corruptions"}


def percent(value: float) -> str:
    return f"{100 * value:.1f}%"


def duration(seconds: float) -> str:
    if seconds < 600:
        return f"{seconds:.{int(seconds < 10)}f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:,.1f} h"


def interval(figure: Mapping[str, float]) -> str:
    return f"{100 * figure['low']:.1f}–{100 * figure['high']:.1f}"


def group_name(group: str, summary: Results | None = None) -> str:
    """`summary` is the test or validation summary that `group` is of; without one, a severity."""
    by = summary["by"] if summary else []
    if "/" in group and by in ([], ["corruption", "severity"]):
        return " at severity ".join(group.rsplit("/", 1))
    if not by:
        return "all images" if group == "all" else f"severity {group}"
    return f"{by[0]} {group}" if len(by) == 1 else group


def method_name(results: Results) -> str:
    """The method, with what else decides the images that it trains on."""
    options = results.get("training") or results["options"]  # An evaluation has its own options.
    name: str = results["method"] + " --mix poisson" * (options["mix"] == "poisson")
    name += " --degrade" * options["degrade"]
    return f"auto ({name})" if results.get("requested_method") == "auto" else name


def noise_name(results: Results) -> str:
    options = results["options"]
    if options["corruption"] == "none":
        return "no corruption"
    names = named(options["corruption"])
    titles = dict(_SETS)
    if SENSOR in names:
        unit = "stops darker" if "stops" in options else "photons at white"
        steps = options.get("stops") or options["photons"]
        titles[SENSOR] = f"sensor ({steps[0]:g} to {steps[-1]:g} {unit})"
    listed = some(titles.get(name, name) for name in names)
    return listed + f" on the {options['ladder']} ladder" * (names != (SENSOR,))


def has_several(test: Results) -> bool:
    """Whether more than one corruption was scored."""
    return len(test.get("corruptions", {}).get("each", ())) > 1


def mean_errors(corruptions: Results) -> str:
    sentences = []
    for title, mean in corruptions["means"].items():
        share = f"{mean['count']} of " * (mean["count"] < mean["of"])
        sentences.append(
            f"{percent(mean['error'])} over {share}the {mean['of']} {title} corruptions"
        )
    rows = [row["accuracy"] for row in corruptions["each"].values()]
    partial = ", at only the severities that the files have" * any(len(row) < 5 for row in rows)
    return f"The mean error is {', and '.join(sentences)}{partial}." if sentences else ""


def training_plan(results: Results) -> str:
    options, data = results["options"], results["data"]
    counts, groups = data["splits"], ""
    if "groups" in data:
        sizes = (f"{name} ({count:,})" for name, count in data["groups"].items())
        groups = f"\n{len(data['groups'])} groups by {some(options['group'])}: {some(sizes)}."
    return (
        f"Training {options['model']} by {method_name(results)} on {options['device']}, with "
        f"{noise_name(results)}.\n{len(data['classes'])} classes: {some(data['classes'])}.\n"
        f"{counts['train']:,} images to train, {counts['val']:,} to validate and "
        f"{counts['test']:,} to test.{groups}"
    )


def answer(results: Results) -> str:
    """The worst group, its score and its interval."""
    test = results["test"]
    name = test["worst_group"]
    worst = test["groups"][name]
    score = f"{percent(worst['value'])} (95% interval {interval(worst)}%)"
    if test["by"]:
        return (
            f"The worst group is {group_name(name, test)}, where accuracy is {score} on "
            f"{worst['count']:,} images, against a mean of {percent(test['mean'])} over the groups."
        )
    if name == "all":
        return f"Accuracy on the {worst['count']:,} test images is {score}."
    sentence = f"The worst group is {group_name(name)}, where accuracy is {score}"
    if name == "0":
        return f"{sentence}: none scored below the images as given."
    return f"{sentence}, against {percent(test['groups']['0']['value'])} on the images as given."


def verdict(comparison: Results) -> str:
    """Which of two arms leads in one group, if the paired interval shows that either does."""
    difference = comparison["difference"]
    first, second = difference["arms"]
    value, low, high = (100 * difference[key] for key in ("value", "low", "high"))
    if value < 0:
        first, second, value, low, high = second, first, -value, -high, -low
    where = f"At {group_name(difference['group'])}"
    size = f"{value:.1f} points (95% interval {low:.1f} to {high:.1f})"
    if low > 0:
        return f"{where}, {first} is ahead of {second} by {size}."
    return f"{where}, the test images show no winner: {first} and {second} differ by {size}."
