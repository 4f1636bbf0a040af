"""Present a restoration model's results as a table, a figure and a headline."""

from collections.abc import Mapping

from markupsafe import Markup

from scotopic.reports.figures import as_svg, new_figure
from scotopic.reports.headline import worst_slice
from scotopic.reports.metrics import PSNR
from scotopic.reports.score_tables import print_slices
from scotopic.reports.terminal import print_rows
from scotopic.reports.words import group_name
from scotopic.runs.results import FullSummary, GroupScore, ImageQuality, Results
from scotopic.tasks.restore.checks import wording
from scotopic.tasks.restore.gain import Gain, gain_cell, gain_sentence

_STYLES = {"input": ("#c8570a", ":"), "output": ("#0b6aa2", "-"), "target": ("#1c2024", "--")}
_BIAS_COLUMNS = ("bias", "bright spots")
# What the headline adds if the test images are not independent of the training images.
_CAVEATS = {
    "training images": " It learned from these images too, so new ones may score less.",
    "training scenes": (
        " Other frames of these scenes were used for training, so new scenes may score less."
    ),
    "training stacks": (
        " Other planes of these stacks were used for training, so new stacks may score less."
    ),
}
_NEGLIGIBLE_GAIN = 0.3  # dB
_FILTER_OR_NETWORK = (
    "That result is for the movie filter, which denoises time series. Other images are denoised "
    "by the trained network."
)
ESTIMATED_BRIGHTNESS = (
    "Each output's brightness is estimated on its own, so counts cannot be compared between "
    "images; a model trained with --brightness follow keeps them comparable."
)


def score_rows(test: FullSummary) -> list[list[str]]:
    """Return the rows of the score table: a header, the real groups, then the simulated ones.

    The columns of PSNR, fitted PSNR and SSIM give the outputs' score, followed by the unrestored
    inputs' score in brackets. If the scores were estimated without clean targets, the table gives
    the estimated gain and what was removed instead.
    """
    groups = {group_name(name, test): group for name, group in test["groups"].items()}
    for name, group in test.get("simulated", {}).items():
        groups[f"simulated {group_name(name)}"] = group
    if test.get("estimated"):
        return _estimate_rows(groups)
    rows = [
        ["output (input)", "PSNR, dB", "95% interval", "fitted", "SSIM", *_BIAS_COLUMNS, "images"]
    ]
    for name, group in groups.items():
        inputs = group["input"]
        psnr = f"{group['value']:.2f} ({inputs['value']:.2f})"
        fitted = f"{group['fitted']:.2f} ({inputs['fitted']:.2f})"
        ssim = f"{group['ssim']:.3f} ({inputs['ssim']:.3f})"
        interval = PSNR.interval(group) if group["low"] > 0 else ""
        rows.append([name, psnr, interval, fitted, ssim, *_biases(group), f"{group['count']:,}"])
    return rows


def _estimate_rows(groups: Mapping[str, GroupScore]) -> list[list[str]]:
    """Return the rows of the table of scores that were estimated without clean targets."""
    rows = [["group", "estimated gain", "removed", "structure", *_BIAS_COLUMNS, "images"]]
    for name, group in groups.items():
        shares = f"{group['removed']:.0%}", f"{group['structure']:.1%}"
        rows.append(
            [name, gain_cell(_gain(group)), *shares, *_biases(group), f"{group['count']:,}"]
        )
    return rows


def _gain(group: GroupScore) -> Gain:
    """Return a group's estimated gain in dB and its lower bound, either of which may be None."""
    return Gain(group.get("gain"), group.get("least_gain"))


def _biases(group: GroupScore) -> list[str]:
    """Format a group's brightness bias over all pixels and in bright spots as two table cells."""
    biases = group.get("bias"), group.get("bright_bias")
    return ["" if bias is None else f"{bias:+z.1%}" for bias in biases]


def spectra(group: GroupScore) -> Markup:
    """Plot the power spectra of a group's inputs, outputs and targets, and return the SVG."""
    figure, (axes,) = new_figure(1)
    curves: dict[str, ImageQuality] = {
        "input": group["input"],
        "output": group,
        "target": group["target"],
    }
    for name, (colour, line) in _STYLES.items():
        bands = curves[name]["spectrum"]
        power_by_frequency = {
            (n + 0.5) / len(bands) / 2: power for n, power in enumerate(bands) if power is not None
        }
        axes.plot(
            list(power_by_frequency),
            list(power_by_frequency.values()),
            line,
            color=colour,
            label=name,
        )
    axes.set(xlabel="frequency (cycles a pixel)", ylabel="power (dB)")
    axes.legend(frameon=False)
    return as_svg(figure, "The power spectra of the inputs, the outputs and the targets")


def is_capped(group: GroupScore) -> bool:
    """Return whether most of a group's estimated PSNRs were impossibly high and were capped.

    That happens when the noise was measured as stronger than it is.
    """
    return group.get("capped", 0) > 0.5


def headline(results: Results) -> str:
    """Return the headline of a run: the worst group's score in words, with any caveats."""
    test = results["test"]
    worst = test["groups"][test["worst_group"]]
    if test.get("estimated"):
        score = f"{gain_sentence(_gain(worst))}."
    else:
        interval = f" (95% interval {PSNR.interval(worst)})" if worst["low"] > 0 else ""
        input_score = PSNR.text(worst["input"]["value"])
        score = (
            f"PSNR is {PSNR.text(worst['value'])}{interval}, against {input_score} for the inputs."
        )
    if len(test["groups"]) > 1:
        score = f"The worst group is {group_name(test['worst_group'], test)}, where {score}"
    else:
        noun = "images" if worst["count"] > 1 else "image"
        split = "training" if results["data"].get("tested_on") == "training images" else "test"
        score = f"On the {worst['count']:,} {split} {noun} {score}"
    gains = [group["value"] - group["input"]["value"] for group in test["groups"].values()]
    warning = (
        "The model seems to do nothing for these images. " if max(gains) < _NEGLIGIBLE_GAIN else ""
    )
    warning = "The model seems to make these images worse. " if max(gains) < -1 else warning
    if "focus" in test and not test["focus"]["too_small"] and not test.get("estimated"):
        score = f"{worst_slice(test)} {score}"
    score += _CAVEATS.get(results["data"].get("tested_on", ""), "")
    if results.get("training", results["options"]).get("brightness") == "estimate":
        score += f" {ESTIMATED_BRIGHTNESS}"
    if check := results.get("time_series"):
        return f"{wording.headline(check)} {_FILTER_OR_NETWORK} {warning}{score}"
    return f"{warning}{score}"


def print_results(results: Results) -> None:
    """Print the table of scores, the slices and the headline."""
    print_rows(score_rows(results["test"]))
    print_slices(results["test"])
    print(headline(results))
