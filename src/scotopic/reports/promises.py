"""Describe in which slices a threshold guarantees its miss rate, for the terminal and report."""

from scotopic.errors import abbreviated_list
from scotopic.reports.words import group_name, noise_name, percent, slice_name
from scotopic.runs.predictions import digits
from scotopic.runs.results import Results, Score, ThresholdEffect, ThresholdResults

DARK, LIT = "dark frames", "lit frames"

_MOST_NAMED = 8


def rule(threshold: ThresholdResults) -> str:
    """Return the sentence that tells the user how to apply the threshold."""
    (value,) = digits([threshold["value"]])
    return f"Flag an image as {threshold['class']} when its probability is at least {value}."


def sentences(results: Results) -> list[str]:
    """Return sentences on where the threshold's miss rate is guaranteed, and where it is not."""
    threshold = results["threshold"]
    slices, needed = threshold["promises"], threshold["needed"]
    lines = [_promise(threshold)]
    if few := [title for title, effect in slices.items() if effect["examples"] < needed]:
        counts = abbreviated_list(
            (f"{title} ({slices[title]['examples']})" for title in few), _MOST_NAMED
        )
        lines.append(
            f"It is not promised for {counts}: that takes {needed:,} independent images of "
            f"{threshold['class']} in each."
        )
    unpromised = {title: effect for title, effect in slices.items() if not effect["promised"]}
    if refuted := [title for title in unpromised if title not in few]:
        lines.append(
            f"It is not promised for {abbreviated_list(refuted, _MOST_NAMED)}: the test images "
            "there differ from those on which it was chosen, and more are missed."
        )
    missed = {title: effect["missed"] for title, effect in unpromised.items() if effect["missed"]}
    worst = max(missed, key=lambda title: missed[title]["low"], default=None)
    if worst and missed[worst]["value"] > threshold["miss_rate"]:
        lines.append(f"In {worst} it misses {_count(missed[worst])} test images.")
    if LIT in slices and DARK not in slices:
        lines.append(
            f"There are no real dark frames of {threshold['class']}, so it is not promised for "
            "the dark."
        )
    if LIT in slices and not (DARK in slices and slices[DARK]["promised"]):
        lines.append(_forecast(results))
    return lines


def _promise(threshold: ThresholdResults) -> str:
    """Return sentences on the slices in which the miss rate is guaranteed, and the evidence."""
    slices, name = threshold["promises"], threshold["class"]
    promised = [title for title, effect in slices.items() if effect["promised"]]
    rate = f"at most {100 * threshold['miss_rate']:g}% of {name}"
    if not promised:
        return f"It was chosen on {threshold['chosen_on']} to miss {rate}, and promises nothing."
    hardest = where = threshold["hardest"] if threshold["hardest"] in promised else promised[0]
    if others := [title for title in promised if title != hardest]:
        worst = " (the worst slice)" if hardest == threshold["hardest"] else ""
        where += f"{worst}, and in {abbreviated_list(others, _MOST_NAMED)}"
    missed, alarms = slices[hardest]["missed"], slices[hardest]["false_alarms"]
    seen = [f"misses {_count(missed)}"] if missed else []
    seen += [f"flags {percent(alarms['value'])} of the other classes"] if alarms else []
    return (
        f"With {threshold['confidence']:.0%} confidence it misses {rate} in {where}. That rests on "
        f"{slices[hardest]['examples']:,} independent images of {name} among "
        f"{threshold['chosen_on']}"
        + (f". In the test images there it {', and '.join(seen)}." if seen else ".")
    )


def _forecast(results: Results) -> str:
    """Return a sentence on the highest miss rate under simulated corruption.

    If none was simulated, the sentence says how to get such a figure.
    """
    missed = {
        name: effect["missed"] for name, effect in _simulated(results).items() if effect["missed"]
    }
    if not missed:
        return "For a simulated figure, add --corruption night."
    worst = max(reversed(missed), key=lambda name: missed[name]["value"])
    return (
        f"Simulated with {noise_name(results)}, it misses up to "
        f"{percent(missed[worst]['value'])} ({group_name(worst)})."
    )


def _count(missed: Score) -> str:
    """Format a miss rate as counts, such as "3 of 120"."""
    return f"{missed['value'] * missed['count']:,.0f} of {missed['count']:,}"


def _simulated(results: Results) -> dict[str, ThresholdEffect]:
    """Return the threshold's effect in each simulated group, except the images as given."""
    threshold = results["threshold"]
    groups = threshold.get("simulated", {}) if results["test"]["by"] else threshold["groups"]
    return dict(list(groups.items())[1:])


def rows(results: Results) -> dict[str, ThresholdEffect]:
    """Return the threshold's effect in each slice and group by its title, the real ones first."""
    threshold = results["threshold"]
    measured = {
        title: effect
        for by, slices in threshold["slices"].items()
        for name, effect in slices.items()
        if (title := slice_name(by, name)) not in threshold["promises"] and effect["missed"]
    }
    return {
        "all images as given": threshold["as_given"],
        **threshold["promises"],
        **{f"simulated {group_name(name)}": effect for name, effect in _simulated(results).items()},
        **measured,
    }


def status(row: ThresholdEffect) -> str:
    """Return "yes" or "no" for whether a row's miss rate is guaranteed, or "" if not assessed."""
    return {True: "yes", False: "no", None: ""}[row.get("promised")]
