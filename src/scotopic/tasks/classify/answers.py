"""A run's result in a sentence or two: real dark frames first, or else a forecast called one."""

from scotopic.corruptions.night import FITTED
from scotopic.errors import some
from scotopic.options.data import FOLDER
from scotopic.reports.words import (
    Results,
    focus_name,
    group_name,
    interval,
    is_simulated,
    leak_warning,
    percent,
    slices_by_title,
)


def answer(results: Results) -> str:
    fitted = {"unlabelled", "night_camera"} <= results.get("options", {}).keys()
    return leak_warning(results) + _finding(results["test"], fitted=fitted)


def _finding(test: Results, *, fitted: bool) -> str:
    """The user's own slices and groups go first, since they were asked for."""
    if test.get("focus", {}).get("by"):
        return _worst_slice(test)
    dark = test.get("light", {}).get("dark")
    if dark and (test["by"] == [FOLDER] or not (test["by"] or dark["too_small"])):
        return _real_dark(test["light"])
    name = test["worst_group"]
    worst = test["groups"][name]
    if test["by"]:
        return (
            f"Accuracy is lowest for {group_name(name, test)}: {_score(worst)} on "
            f"{worst['count']:,} images, against a mean of {percent(test['mean'])} over the groups."
        ) + " That group is too small to judge." * bool(worst.get("too_small"))
    if name == "all":
        return f"Accuracy on the {worst['count']:,} test images is {_score(worst)}."
    if fitted and dark is None and str(FITTED) in test["groups"]:
        lit, dim = (test["groups"][str(severity)] for severity in (0, FITTED))
        return (
            "This is a forecast: none of the test images are real dark frames. In simulated light "
            f"like that of the unlabelled frames, accuracy is {_score(dim)}, "
            f"against {percent(lit['value'])} on the images as given."
        )
    title = group_name(name) + " (simulated)" * is_simulated(name, test)
    sentence = (
        f"This is a forecast: {'too few' if dark else 'none'} of the test images are real dark "
        "frames. " * ("light" in test)
    ) + f"Accuracy is lowest at {title}: {_score(worst)}"
    if name == "0":
        return f"{sentence}. No severity scored below the images as given."
    return f"{sentence}, against {percent(test['groups']['0']['value'])} on the images as given."


def forecast_check(test: Results) -> str:
    """How the simulation compares with the real dark frames, where both were scored."""
    if not (forecast := test.get("light", {}).get("forecast")):
        return ""
    dark = test["light"]["dark"]
    return (
        ""
        if dark["too_small"]
        else (
            f"Simulated severity {forecast['severity']} is about as dark as the real dark frames. "
            f"From the lit ones it forecasts {percent(forecast['value'])}, and they score "
            f"{percent(dark['value'])}."
        )
    )


def _score(figure: Results) -> str:
    return f"{percent(figure['value'])} (95% interval {interval(figure)}%)"


def _real_dark(light: Results) -> str:
    def of(figure: Results) -> str:
        return f" of {some(figure['of'], 3)}" * bool(figure["of"])

    dark, lit = light["dark"], light.get("lit")
    sentence = f"On the {dark['count']:,} real dark frames{of(dark)} accuracy is {_score(dark)}"
    if lit:
        sentence += f", against {percent(lit['value'])} on the {lit['count']:,} lit ones{of(lit)}"
    return f"{sentence}." + " They are too few to judge." * bool(dark["too_small"])


def _worst_slice(test: Results) -> str:
    """The focus passes over the slices that are too small, which may well be the night's."""
    focus, slices = test["focus"], slices_by_title(test, asked=True)
    lower = [title for title, one in slices.items() if one["value"] < focus["value"]]
    return (
        f"{'Where it can be judged, accuracy' if lower else 'Accuracy'} is lowest for "
        f"{focus_name(test)}: {_score(focus)} on "
        f"{focus['count']:,} images, against {percent(test['as_given']['value'])} on all of them."
    ) + f" Lower, but too small to judge: {some(lower, 3)}." * bool(lower)
