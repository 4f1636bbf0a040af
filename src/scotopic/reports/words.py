"""Format results as names and sentences, for both the terminal and the report."""

from typing import Literal, TypedDict

from scotopic.errors import abbreviated_list, counted
from scotopic.options.noise import NIGHT, SENSOR, corruption_names
from scotopic.runs.results import (
    Corruptions,
    DataDescription,
    Estimate,
    FullSummary,
    Means,
    Results,
    RunFacts,
    SubsetScore,
)

_SETS = {"standard": "the standard corruptions", "all": "all corruptions"}


class Grouped(TypedDict):
    """Any scores that are divided into groups."""

    by: list[str]  # The columns that make the groups; none for simulated ones.


class Described(TypedDict):
    """Any results that describe their data."""

    data: DataDescription


class GroupDifference(Estimate):
    """By how much the first of two arms is ahead of the second, in one simulated group."""

    arms: list[str]
    group: str


class TwoArms(TypedDict):
    """Any results that compare two arms."""

    difference: GroupDifference


def percent(value: float) -> str:
    """Format a fraction as a percentage with one decimal, such as "91.3%" for 0.913."""
    return f"{100 * value:.1f}%"


def duration(seconds: float) -> str:
    """Format `seconds` in seconds, minutes or hours, whichever suits its size."""
    if seconds < 600:
        return f"{seconds:.{int(seconds < 10)}f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:,.1f} h"


def run_time(results: Results) -> str:
    """Format the whole run's time. Results of older releases hold only the time of the epochs."""
    return f"{results.get('run_seconds', results['train_seconds']):,.0f} s"


def interval(figure: Estimate) -> str:
    """Format the ends of an estimate's interval as percentages, such as "88.0–93.5"."""
    return f"{100 * figure['low']:.1f}–{100 * figure['high']:.1f}"


def group_name(group: str, summary: Grouped | None = None) -> str:
    """Return the display name of `group`, such as "severity 3" or "camera north".

    `summary` says which columns make the groups. Without it, the group is taken to be a simulated
    one.
    """
    by = summary["by"] if summary else []
    if "/" in group and by in ([], ["corruption", "severity"]):
        return " at severity ".join(group.rsplit("/", 1))
    if not by:
        return "all images" if group == "all" else f"severity {group}"
    return f"{by[0]} {group}" if len(by) == 1 else group


def slice_name(by: str, name: str) -> str:
    """Return the display name of the slice `name` in the slicing `by`."""
    return name if by == "monochrome" and name in ("colour", by) else f"{by} {name}"


def slices_by_title(test: FullSummary, *, asked: bool) -> dict[str, SubsetScore]:
    """Return the slices that --report-by named if `asked`, and else the other, measured ones."""
    return {
        slice_name(by, name): score
        for by, slices in test.get("slices", {}).items()
        if test["slicings"][by]["asked"] == asked
        for name, score in slices.items()
    }


def is_simulated(group: str, test: FullSummary) -> bool:
    """Return whether `group` holds images with a simulated corruption, rather than real ones."""
    return not test["by"] and group not in ("0", "all")


def focus_name(test: FullSummary) -> str:
    """Return the display name of the worst slice or group, which the report examines in detail."""
    by, name = test["focus"]["by"], test["focus"]["name"]
    if by:
        return slice_name(by, name)
    return group_name(name, test) + (" (simulated)" if is_simulated(name, test) else "")


def mean_names(means: Means, kind: Literal["group", "class"]) -> dict[str, float]:
    """Return the values in `means` under display titles, such as "mean by example".

    `kind` says whether they are means over groups or over classes.
    """
    values = {
        "example": means.get("example"),
        kind: means.get(kind),
        "training share": means.get("training_share"),
    }
    return {f"mean by {title}": value for title, value in values.items() if value is not None}


def method_name(results: RunFacts) -> str:
    """Return the training method's display name, with `--mix poisson` or `--degrade` if used.

    A model that was trained elsewhere has no method, so the model's name is returned.
    """
    if results["method"] is None:  # It was trained elsewhere.
        return str(results["options"]["model"])
    options = results.get("training") or results["options"]  # An evaluation has its own options.
    name: str = results["method"]
    if options["mix"] == "poisson":
        name += " --mix poisson"
    if options["degrade"]:
        name += " --degrade"
    return f"auto ({name})" if results.get("requested_method") == "auto" else name


def noise_name(results: RunFacts) -> str:
    """Describe the simulated corruptions in the options of `results`, for use in a sentence."""
    options = results["options"]
    if options["corruption"] == "none":
        return "no corruption"
    names = corruption_names(options["corruption"])
    titles = dict(_SETS)
    if SENSOR in names:
        unit = "stops darker" if "stops" in options else "photons at white"
        steps = options.get("stops") or options["photons"]
        titles[SENSOR] = f"sensor ({steps[0]:g} to {steps[-1]:g} {unit})"
    listed = abbreviated_list(titles.get(name, name) for name in names)
    return f"{listed} on the {options['ladder']} ladder" if {*names} - {NIGHT, SENSOR} else listed


def has_several(test: FullSummary) -> bool:
    """Return whether `test` has scores for more than one corruption."""
    return len(test.get("corruptions", {}).get("each", ())) > 1


def mean_errors(corruptions: Corruptions) -> str:
    """Return a sentence with the mean error over the standard and the extra corruptions."""
    sentences = []
    for title, mean in corruptions["means"].items():
        share = f"{mean['count']} of " if mean["count"] < mean["of"] else ""
        sentences.append(
            f"{percent(mean['error'])} over {share}the {mean['of']} {title} corruptions"
        )
    rows = [row["accuracy"] for row in corruptions["each"].values()]
    incomplete = any(len(row) < 5 for row in rows)
    partial = ", at only the severities that the files have" if incomplete else ""
    return f"The mean error is {', and '.join(sentences)}{partial}." if sentences else ""


def training_plan(results: RunFacts, kind: str) -> str:
    """Return the lines that announce a run's model, method and data before it trains.

    `kind` is the task's description of the data, such as its classes.
    """
    options, data = results["options"], results["data"]
    counts, groups = data["splits"], ""
    device = "the CPU" if options["device"] == "cpu" else options["device"]
    noise = "simulated low light" if options["corruption"] == NIGHT else noise_name(results)
    applied = options["degrade"] or options["mix"] != "none" or "patch_size" in options
    noise = f", with {noise}" if applied else f", to be tested under {noise}"
    if options["corruption"] == "none":
        noise = ""
    if "groups" in data:
        sizes = (f"{name} ({count:,})" for name, count in data["groups"].items())
        groups = (
            f"\n{len(data['groups'])} groups by {abbreviated_list(options['group'])}: "
            f"{abbreviated_list(sizes)}."
        )
    others = f", {counts['val']:,} to validate and {counts['test']:,} to test"
    if data.get("tested_on") == "training images":
        scored = "them" if counts["test"] == counts["train"] else f"{counts['test']:,} of them"
        others = f". None are held out, so the model is also scored on {scored}"
    return (
        f"Training {options['model']} on {device}{noise}.\n"
        f"The method is {method_name(results)}, in {options['precision']}.\n{kind}.\n"
        f"{counted(counts['train'], 'image')} to train{others}.{groups}"
    )


def leak_warning(results: Described) -> str:
    """Return a warning to put before the headline, if some test images are not held out."""
    data = results.get("data", {})
    if "not_held_out" not in data:
        return ""
    return (
        f"This is not a held-out score: {data['not_held_out']:,} of the {data['splits']['test']:,} "
        "test images are from a clip, slide or set of near copies that was also used in training. "
    )


def verdict(comparison: TwoArms) -> str:
    """Return a sentence on which of two compared models is more accurate in one simulated group.

    It names a winner only if the 95% interval of their difference excludes zero.
    """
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
