"""Figures as sentences, the same in the terminal and in the report."""

from collections.abc import Mapping
from typing import Any

from scotopic.errors import some
from scotopic.options.noise import NIGHT, SENSOR, named

Results = Mapping[str, Any]

_SETS = {"standard": "the standard corruptions", "all": "all corruptions"}


def percent(value: float) -> str:
    return f"{100 * value:.1f}%"


def duration(seconds: float) -> str:
    if seconds < 600:
        return f"{seconds:.{int(seconds < 10)}f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:,.1f} h"


def run_time(results: Results) -> str:
    """Format the whole run's time. Results of older releases hold only the time of the epochs."""
    return f"{results.get('run_seconds', results['train_seconds']):,.0f} s"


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


def slice_name(by: str, name: str) -> str:
    return name if by == "monochrome" and name in ("colour", by) else f"{by} {name}"


def slices_by_title(test: Results, *, asked: bool) -> dict[str, Results]:
    """Those that --report-by named, or those that were measured unasked."""
    return {
        slice_name(by, name): one
        for by, slices in test.get("slices", {}).items()
        if test["slicings"][by]["asked"] == asked
        for name, one in slices.items()
    }


def is_simulated(group: str, test: Results) -> bool:
    return not test["by"] and group not in ("0", "all")


def focus_name(test: Results) -> str:
    """Of the slice or the group that the report looks at closely."""
    by, name = test["focus"]["by"], test["focus"]["name"]
    if by:
        return slice_name(by, name)
    return group_name(name, test) + " (simulated)" * is_simulated(name, test)


def mean_names(means: Mapping[str, float], kind: str) -> dict[str, float]:
    """`means` over groups or classes, under their titles."""
    titles = {"example": "example", kind: kind, "training_share": "training share"}
    return {f"mean by {title}": means[key] for key, title in titles.items() if key in means}


def method_name(results: Results) -> str:
    """The method, with what else decides the images that it trains on."""
    if results["method"] is None:  # It was trained elsewhere.
        return str(results["options"]["model"])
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
    return listed + f" on the {options['ladder']} ladder" * bool({*names} - {NIGHT, SENSOR})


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


def training_plan(results: Results, kind: str) -> str:
    """`kind` is the task's own line."""
    options, data = results["options"], results["data"]
    counts, groups = data["splits"], ""
    device = "the CPU" if options["device"] == "cpu" else options["device"]
    noise = "simulated low light" if options["corruption"] == NIGHT else noise_name(results)
    applied = options["degrade"] or options["mix"] != "none" or "patch_size" in options
    noise = f", with {noise}" if applied else f", to be tested under {noise}"
    noise *= options["corruption"] != "none"
    if "groups" in data:
        sizes = (f"{name} ({count:,})" for name, count in data["groups"].items())
        groups = f"\n{len(data['groups'])} groups by {some(options['group'])}: {some(sizes)}."
    return (
        f"Training {options['model']} on {device}{noise}.\n"
        f"The method is {method_name(results)}, in {options['precision']}.\n{kind}.\n"
        f"{counts['train']:,} images to train, {counts['val']:,} to validate and "
        f"{counts['test']:,} to test.{groups}"
    )


def leak_warning(results: Results) -> str:
    """What goes before a headline whose test images are not all held out."""
    data = results.get("data", {})
    if "not_held_out" not in data:
        return ""
    return (
        f"This is not a held-out score: {data['not_held_out']:,} of the {data['splits']['test']:,} "
        "test images are from a clip, slide or set of near copies that also trained. "
    )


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
