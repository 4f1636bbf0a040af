"""State a result in a sentence or two, for the terminal and the report."""

from scotopic.errors import abbreviated_list
from scotopic.options.data import ALL, FOLDER
from scotopic.reports.metrics import metric_of
from scotopic.reports.words import (
    focus_name,
    group_name,
    is_simulated,
    leak_warning,
    percent,
    slices_by_title,
)
from scotopic.runs.results import Estimate, FullSummary, LightScore, Results

# The gap between the test accuracy by day and the accuracy behind the forecast, above which the
# headline explains it.
_WORTH_EXPLAINING = 0.05


def headline_sentence(results: Results) -> str:
    """Return the headline: the score at night and by day, or else a forecast for the night.

    The worst of the user's own slices or groups comes first, since the user asked for those.
    """
    test = results["test"]
    night = test.get("light", {}).get("dark")
    sentences = []
    if test.get("focus", {}).get("by"):
        sentences.append(worst_slice(test))
    elif test["by"] and not (night and test["by"] == [FOLDER]):
        sentences.append(_worst_group(test))
    if night and (not night["too_small"] or not (sentences or _has_severities(test))):
        sentences.append(_night_and_day(test))
    return leak_warning(results) + (" ".join(sentences) or _without_real_night(results))


def details(test: FullSummary) -> list[str]:
    """Return sentences on the scores at night and by day, with counts, intervals and the forecast.

    The list is empty if the test has no real night frames.
    """
    light = test.get("light", {})
    if "dark" not in light:
        return []
    night = light["dark"]
    sentences = [f"At night: {_score_on_frames(night, test)}."]
    if "lit" in light:
        sentences.append(f"By day: {_score_on_frames(light['lit'], test)}.")
    if infrared := night.get("infrared"):
        sentences.append(f"Of the night frames, {infrared:,} are infrared.")
    if (forecast := light.get("forecast")) and not night["too_small"]:
        sentences.append(
            f"Simulated severity {forecast['severity']} is the closest in brightness to the real "
            f"night. It would have forecast {metric_of(test).text(forecast['value'])}."
        )
    return sentences


def _without_real_night(results: Results) -> str:
    """Return the headline for a test set with too few real night frames to judge.

    It gives the forecast for the night if there is one, or else the worst simulated severity.
    Without simulated corruption, it gives the overall score.
    """
    test = results["test"]
    if not _has_severities(test):
        whole = test["groups"][ALL]
        return f"{_name(test)} on the {whole['count']:,} test images is {_score(whole, test)}."
    light = test.get("light", {})
    day = light.get("lit") or test.get("as_given") or test["groups"]["0"]
    reason = "too few" if "dark" in light else "none"
    caveat = f"The night score is a forecast: {reason} of the test images are real night frames. "
    if expected := results.get("night_forecast"):
        headline = (
            f"{caveat}{_name(test)} is {_score(day, test)} by day. Expect {expected['low']:.0%} to "
            f"{expected['high']:.0%} at night."
        )
        if abs(expected["day"] - day["value"]) > _WORTH_EXPLAINING:
            headline += (
                f" That rests on all held-out images, which score {expected['day']:.0%} by day."
            )
        return headline
    return (caveat if "light" in test else "") + _worst_severity(test, day)


def _worst_severity(test: FullSummary, day: Estimate) -> str:
    """Return a sentence that compares the worst simulated severity with the score by `day`."""
    groups, worst = test["groups"], test["worst_group"]
    as_given = f"{metric_of(test).text(day['value'])} on the images as given"
    if not is_simulated(worst, test):
        score = _score(day, test)
        return f"{_name(test)} is {score} on the images as given, and no severity lowers it."
    return (
        f"{_name(test)} is lowest at {group_name(worst)} (simulated): "
        f"{_score(groups[worst], test)}, against {as_given}."
    )


def _night_and_day(test: FullSummary) -> str:
    """Return a sentence with the scores on real night frames and on day frames."""
    night, day = test["light"]["dark"], test["light"].get("lit")
    sentence = f"{_name(test)} is {_rounded(night, test)} at night"
    if day:
        sentence += f" and {_rounded(day, test)} by day."
    else:
        sentence += ". The test images have no day frames."
    for name, figure in (("night", night), ("day", day)):
        if figure and figure["too_small"]:
            sentence += f" There are too few {name} frames to rely on that figure."
    return sentence


def _worst_group(test: FullSummary) -> str:
    """Return a sentence with the worst real group's score, and the mean over the groups."""
    name = test["worst_group"]
    worst = test["groups"][name]
    sentence = (
        f"{_name(test)} is lowest for {group_name(name, test)}: {_score(worst, test)} on "
        f"{worst['count']:,} images. The mean over the groups is "
        f"{metric_of(test).text(test['mean'])}."
    )
    return f"{sentence} That group is too small to judge." if worst.get("too_small") else sentence


def worst_slice(test: FullSummary) -> str:
    """Return a sentence on the worst requested slice that is large enough to judge.

    Smaller slices that score lower still are named after it.
    """
    focus, whole = test["focus"], test["as_given"]
    slices = slices_by_title(test, asked=True)
    if focus["value"] > whole["value"]:
        sentence = f"{_name(test)} is {_score(whole, test)} on all {whole['count']:,} test images."
    else:
        sentence = (
            f"{_name(test)} is lowest for {focus_name(test)}: {_score(focus, test)} on "
            f"{focus['count']:,} images, against {metric_of(test).text(whole['value'])} on all of "
            "them."
        )
    stated = min(focus["value"], whole["value"])
    if lower := [title for title, figure in slices.items() if figure["value"] < stated]:
        sentence += (
            f" These slices score lower, but are too small to judge: {abbreviated_list(lower, 3)}."
        )
    return sentence


def _has_severities(test: FullSummary) -> bool:
    """Tell whether the test's groups are simulated severities."""
    return not test["by"] and ALL not in test["groups"]


def _name(test: FullSummary) -> str:
    """Return the name of the metric, capitalised to start a sentence."""
    return metric_of(test).title


def _rounded(figure: Estimate, test: FullSummary) -> str:
    """Format a score without its interval.

    A percentage is rounded to a whole number, but keeps a decimal if it would be rounded up to
    100%.
    """
    if (metric := metric_of(test)).unit != "%":
        return metric.text(figure["value"])
    rounded = f"{figure['value']:.0%}"
    return (
        percent(min(figure["value"], 0.999))
        if rounded == "100%" and figure["value"] < 1
        else rounded
    )


def _score(figure: Estimate, test: FullSummary) -> str:
    """Format a score with its 95% interval."""
    metric = metric_of(test)
    return (
        f"{metric.text(figure['value'])} (95% interval {metric.with_unit(metric.interval(figure))})"
    )


def _score_on_frames(figure: LightScore, test: FullSummary) -> str:
    """Format a score with its interval, its number of frames and their folders."""
    frames = "frame" if figure["count"] == 1 else "frames"
    folders = f" in {abbreviated_list(figure['of'], 3)}" if figure["of"] else ""
    return f"{_score(figure, test)} on {figure['count']:,} {frames}{folders}"
