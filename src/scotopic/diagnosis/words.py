"""Format a diagnosis as tables and sentences, for the terminal and `diagnosis.html`."""

import math
from collections.abc import Callable, Iterator, Mapping
from itertools import product
from typing import Any, TypeVar

from scotopic.diagnosis.results import (
    Diagnosis,
    GroupDiagnosis,
    HessianEstimate,
    ModelDiagnosis,
    ScoreKind,
    Surface,
)
from scotopic.errors import abbreviated_list
from scotopic.reports.words import group_name
from scotopic.runs.results import Estimate

T = TypeVar("T")

Rows = list[list[str]]
# A function that selects one column's estimate from a group's results. If there is none, it returns
# None or raises `KeyError`.
Pick = Callable[[GroupDiagnosis], Estimate | None]

SCORES: dict[ScoreKind, str] = {
    "paper": "the paper's score",
    "label_free": "label-free",
    "confidence": "confidence",
}
_PAPERS_RHO = 0.05
_UNCONVERGED_MARK = "†"
_TITLES = {
    "sharpness": "Sharpness",
    "hessian": "The Hessian",
    "surface": "The loss surface",
    "norms": "The table of norms",
    "calibration": "Calibration, with accuracy against coverage,",
    "ood": "The OOD score",
    "auroc": "The OOD score's AUROC",
    "gallery": "The gallery",
    "tail": "The tail index",
    "capacity": "The capacity measure, with the Rademacher bound,",
}


def title(diagnosis: Diagnosis, group: str) -> str:
    """Return the display name of `group`, such as "severity 3"."""
    return group_name(group, diagnosis)


def having(diagnosis: Diagnosis, measure: str) -> list[ModelDiagnosis]:
    """Select the models for which `measure` was taken in some group."""
    return [
        model
        for model in diagnosis["models"]
        if any(measure in group for group in model["groups"].values())
    ]


def main_rho(diagnosis: Diagnosis) -> float:
    """Return the measured radius that is nearest to the one that the SharpDRO paper trains with."""
    radii: list[float] = diagnosis["options"]["radii"]
    return min(radii, key=lambda rho: abs(rho - _PAPERS_RHO))


def sharpness_at(rho: float) -> Pick:
    """Return a function that selects a group's sharpness at the radius `rho`."""
    return lambda group: next(point for point in group["sharpness"] if point["rho"] == rho)


def number(value: float) -> str:
    """Format `value` to three significant digits, or as a whole number from 100 to ten million."""
    return f"{value:,.0f}" if 100 <= abs(value) < 1e7 else f"{value:#.3g}"


def _converged(estimate: Estimate | None) -> bool:
    """Return False only for an estimate that is marked as not converged."""
    return estimate is None or bool(estimate.get("converged", True))


def cell(estimate: Estimate | None) -> str:
    """Format an estimate as "value ±error", or with both ends if its interval is asymmetric."""
    if estimate is None:
        return ""
    value, low, high = (estimate[key] for key in ("value", "low", "high"))
    mark, half_width = "" if _converged(estimate) else _UNCONVERGED_MARK, (high - low) / 2
    show: Callable[[float], str] = number
    if 1e-6 < half_width < 1e7:  # Show as many decimals as give the error two digits.
        show = f"{{:z,.{max(0, 1 - math.floor(math.log10(half_width)))}f}}".format
    if abs(value - low - half_width) > 0.01 * half_width:
        return f"{show(value)}{mark} ({show(low)} to {show(high)})"
    return f"{show(value)}{mark} ±{show(half_width)}"


def table(diagnosis: Diagnosis, columns: Mapping[str, Pick]) -> Rows:
    """Return a table with a row for each group and model, leaving out empty rows and columns.

    `columns` maps each heading to a function that selects its estimate from a group's results.
    """
    models, rows = diagnosis["models"], [["group", *columns]]
    for name in diagnosis["groups"]:
        for model in models:
            cells = [cell(_picked(pick, model["groups"][name])) for pick in columns.values()]
            label = title(diagnosis, name) + (f", {model['name']}" if len(models) > 1 else "")
            if any(cells):
                rows.append([label, *cells])
    used = [index for index in range(len(rows[0])) if any(row[index] for row in rows[1:])]
    return [[row[index] for index in used] for row in rows]


def _picked(pick: Callable[[GroupDiagnosis], T], group: GroupDiagnosis) -> T | None:
    """Return `pick(group)`, or None if the group lacks that measure."""
    try:
        return pick(group)
    except KeyError:
        return None


def at(*path: str) -> Pick:
    """Return a function that looks up the nested keys `path` in a group's results."""

    def pick(entry: Any) -> Any:
        for key in path:
            entry = entry[key]
        return entry

    return pick


def overview(diagnosis: Diagnosis) -> Rows:
    """Return the summary table: each group's loss, sharpness, gradient norm and top eigenvalue."""
    rho = main_rho(diagnosis)
    columns = {
        "loss": at("loss"),
        f"sharpness, ρ = {rho:g}": sharpness_at(rho),
        "gradient norm": at("norms", "gradient"),
        "top eigenvalue": at("hessian", "eigenvalue"),
    }
    return table(diagnosis, columns)


def most_examples(
    diagnosis: Diagnosis, pick: Callable[[GroupDiagnosis], HessianEstimate | Surface]
) -> str:
    """Format the largest number of examples that a measure used in any group."""
    groups = (group for model in diagnosis["models"] for group in model["groups"].values())
    measures = (_picked(pick, group) for group in groups)
    return f"{max(measure['count'] for measure in measures if measure):,}"


def areas(diagnosis: Diagnosis) -> Rows:
    """Return the table of each OOD score's AUROC in each group."""
    return table(diagnosis, {name: at("ood", "auroc", kind) for kind, name in SCORES.items()})


def layers(diagnosis: Diagnosis, model: ModelDiagnosis) -> Rows:
    """Tabulate each layer's spectral norms: of its weights, and of each group's gradient."""
    gradients = {
        name: group["norms"]["layers"]
        for name, group in model["groups"].items()
        if "norms" in group
    }
    rows = [["layer", "weights", *(title(diagnosis, name) for name in gradients)]]
    for layer, weights in model["layers"].items():
        matrices = [weights, *(gradient[layer] for gradient in gradients.values())]
        cells = [number(norms["spectral"]) for norms in matrices]
        rows.append([layer.removesuffix(".weight"), *cells])
    return rows


def answer(diagnosis: Diagnosis) -> str:
    """Return the headline: the sharpness in the worst group, or which of two models is flatter.

    If sharpness was not measured, it gives the loss in the worst group instead.
    """
    first, *others = models = diagnosis["models"]
    worst, rho = first["worst_group"], main_rho(diagnosis)
    several, where = len(diagnosis["groups"]) > 1, title(diagnosis, worst)
    estimates = [_picked(sharpness_at(rho), model["groups"][worst]) for model in models]
    if not (first_sharpness := estimates[0]) or not (last_sharpness := estimates[-1]):
        loss = cell(first["groups"][worst]["loss"])
        remark = ", its worst group" if several else ""
        return f"The loss of {first['name']} is {loss} on {where}{remark}."
    if not others:
        lead = f"The loss is highest on {where}, where" if several else f"On {where},"
        sentence = f"{lead} sharpness at ρ = {rho:g} is {cell(first_sharpness)}"
        reference = diagnosis["reference"]
        baseline = _picked(sharpness_at(rho), first["groups"][reference])
        if baseline and reference != worst:
            sentence += f", against {cell(baseline)} on {title(diagnosis, reference)}"
        return f"{sentence}."
    second = others[0]
    figures = (
        f"{cell(first_sharpness)} for {first['name']} and "
        f"{cell(last_sharpness)} for {second['name']}"
    )
    gap = first_sharpness["value"] - last_sharpness["value"]
    half_width = math.hypot(
        first_sharpness["high"] - first_sharpness["value"],
        last_sharpness["high"] - last_sharpness["value"],
    )
    flatter = (second if gap > 0 else first)["name"]
    verdict = f"{flatter} is flatter" if abs(gap) > half_width else "neither is clearly flatter"
    size = abs(gap)
    difference: Estimate = {"value": size, "low": size - half_width, "high": size + half_width}
    return (
        f"On {where}, {verdict}: sharpness at ρ = {rho:g} is {figures}. The difference is "
        f"{cell(difference)} (unpaired 95% interval)."
    )


def omissions(diagnosis: Diagnosis) -> Iterator[str]:
    """Yield a sentence for each measure that was left out, with the reason."""
    models = diagnosis["models"]
    for model in models:
        for entry in model["left_out"]:
            shared = all(entry in other["left_out"] for other in models)
            partly = len(entry["groups"]) < len(diagnosis["groups"])
            which = f" for {model['name']}" if not shared else ""
            titles = (title(diagnosis, name) for name in entry["groups"])
            where = f" on {abbreviated_list(titles)}" if partly else ""
            if model is models[0] or not shared:
                yield f"{_TITLES[entry['measure']]} is left out{which}{where}. {entry['reason']}"


def cautions(diagnosis: Diagnosis) -> Iterator[str]:
    """Yield warnings about groups of unequal size, and about estimates that did not converge."""
    models = diagnosis["models"]
    counts = [group["count"] for group in diagnosis["groups"].values()]
    if max(counts) > 1.5 * min(counts):
        yield (
            f"The groups have {min(counts):,} to {max(counts):,} examples, and a smaller sample "
            f"looks sharper. To compare them evenly, give --images {min(counts)}."
        )
    estimates = {
        "top eigenvalue": at("hessian", "eigenvalue"),
        "trace": at("hessian", "trace"),
        "tail index": at("tail"),
    }
    for model, (name, pick) in product(models, estimates.items()):
        whose = f" of {model['name']}" if len(models) > 1 else ""
        unconverged = [
            title(diagnosis, group)
            for group, measures in model["groups"].items()
            if not _converged(_picked(pick, measures))
        ]
        if unconverged:
            # The eigenvalue's solver ran out of steps, which more images do not change.
            remedy = "" if name == "top eigenvalue" else " A higher --images may help."
            yield (
                f"The {name}{whose} did not converge on {abbreviated_list(unconverged)} "
                f"({_UNCONVERGED_MARK}), so take it as rough.{remedy}"
            )
