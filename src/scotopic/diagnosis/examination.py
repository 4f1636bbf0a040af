"""Take the chosen measures of one model in each group, and keep the reasons for those left out."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import TypeVar

from scotopic.diagnosis.calibration import calibration
from scotopic.diagnosis.case import Case
from scotopic.diagnosis.estimates import mean_estimate
from scotopic.diagnosis.fallback import Fallback
from scotopic.diagnosis.hessian import hessian
from scotopic.diagnosis.landscape import Inapplicable
from scotopic.diagnosis.ood import batch_scores, gallery, per_image_scores, separation
from scotopic.diagnosis.options import DiagnoseOptions
from scotopic.diagnosis.results import (
    Calibration,
    GroupDiagnosis,
    GroupMeasures,
    ModelDiagnosis,
    ModelMeasures,
    ScoreKind,
)
from scotopic.diagnosis.setting import DiagnosedModel
from scotopic.diagnosis.sharpness import gradient_norms, layer_norms, sharpness
from scotopic.diagnosis.surface import surface
from scotopic.diagnosis.tail import gradient_tail
from scotopic.diagnosis.two_layer import two_layer

T = TypeVar("T")

_GALLERY_SCORES: tuple[ScoreKind, ...] = ("paper", "label_free")


def examine(
    diagnosed: DiagnosedModel,
    cases: Mapping[str, Case],
    reference: str,
    options: DiagnoseOptions,
    announce: Callable[[str], None],
) -> ModelDiagnosis:
    """Take the measures in `options` of one model on each group, and return the results.

    `cases` holds the model's examples by group name, and `reference` names the group against which
    OOD scores are compared. `announce` is called with a measure's name before each measurement, to
    report progress. A measure that does not apply is listed under `left_out` with the reason.
    """
    landscape = cases[reference].landscape
    groups: dict[str, GroupDiagnosis] = {
        name: {"loss": mean_estimate(case.losses)} for name, case in cases.items()
    }
    overall: ModelMeasures = {}
    left_out: dict[tuple[str, str], list[str]] = {}

    @contextmanager
    def skipping_if_inapplicable(measure: str, *names: str) -> Iterator[None]:
        """Catch `Inapplicable`, and record `measure` as left out for these groups, or for all."""
        try:
            yield
        except Inapplicable as reason:
            left_out.setdefault((measure, str(reason)), []).extend(names or cases)

    def calibration_of(case: Case) -> Calibration:
        logits = case.logits
        if diagnosed.calibrate:
            logits = diagnosed.calibrate(logits, case.sample.inputs)
        return calibration(logits, case.sample.targets)

    measure_functions: dict[str, Callable[[Case], GroupMeasures]] = {
        "sharpness": lambda case: {"sharpness": sharpness(case, options.radii)},
        "hessian": lambda case: {"hessian": hessian(case)},
        "surface": lambda case: {"surface": surface(case)},
        "norms": lambda case: {"norms": gradient_norms(case)},
        "calibration": lambda case: {"calibration": calibration_of(case)},
        "ood": lambda case: {"ood": {"scores": per_image_scores(case)}},
        "tail": lambda case: {"tail": gradient_tail(case)},
        "capacity": lambda case: {
            "capacity": two_layer(case, diagnosed.initial, diagnosed.training_examples)
        },
    }

    def take_measure(measure: str, name: str, placed: Mapping[str, Case]) -> GroupMeasures:
        return _finite(measure_functions[measure](placed[name]))

    fallback = Fallback(cases)
    for measure in options.measures:
        for name in cases:
            announce(measure)
            with skipping_if_inapplicable(measure, name):
                measured = fallback.take(measure, partial(take_measure, measure, name))
                groups[name] = {**groups[name], **measured}
    if "norms" in options.measures:
        with skipping_if_inapplicable("norms"):
            overall["layers"] = layer_norms(landscape, landscape.theta)
    if all("ood" in group for group in groups.values()):
        with skipping_if_inapplicable("ood"):
            for name, values in fallback.take("ood", batch_scores).items():
                groups[name]["ood"]["scores"]["paper"] = _finite(values.tolist())
            scores = {name: group["ood"]["scores"] for name, group in groups.items()}
            with skipping_if_inapplicable("auroc"):
                for name, areas in separation(scores, reference).items():
                    groups[name]["ood"]["auroc"] = areas
            with skipping_if_inapplicable("gallery"):
                overall["gallery"] = {
                    kind: fallback.take("ood", partial(gallery, scores=scores, kind=kind))
                    for kind in _GALLERY_SCORES
                }
    return {
        "name": diagnosed.name,
        "parameters": len(landscape.theta),
        "worst_group": max(groups, key=lambda name: groups[name]["loss"]["value"]),
        "groups": groups,
        **overall,
        "left_out": [
            {"measure": measure, "reason": reason, "groups": names}
            for (measure, reason), names in left_out.items()
        ],
    }


def _finite(figures: T) -> T:
    """Return `figures` unchanged, or raise `Inapplicable` if any is infinite or NaN."""
    try:
        json.dumps(figures, allow_nan=False)
    except ValueError:
        raise Inapplicable("The result was infinite or NaN.") from None
    return figures
