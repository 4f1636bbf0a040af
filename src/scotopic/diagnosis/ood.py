"""SharpDRO's out-of-distribution (OOD) score, and how well it separates groups.

The score is the confidence that an image loses when the weights move from θ to θ+ε, a small step in
the direction that raises the loss.
"""

import base64
import math
from collections.abc import Iterator, Mapping
from functools import partial
from heapq import nlargest

import torch
from torch import Tensor, nn

from scotopic.diagnosis.case import Case, describe_shape
from scotopic.diagnosis.estimates import clamp_estimate, interval_half_width, symmetric_estimate
from scotopic.diagnosis.landscape import (
    Inapplicable,
    Landscape,
    Sample,
    evaluating,
    gradient_or_zeros,
    unit_vector,
)
from scotopic.diagnosis.results import GalleryImage, ScoreKind
from scotopic.evaluation.writing import as_png
from scotopic.methods.losses import cross_entropy
from scotopic.runs.results import Estimate

Scores = Mapping[str, Mapping[ScoreKind, list[float]]]  # By group, and then by kind.

BATCH, RHO = 100, 0.05  # The batch size and the radius ρ that the paper trains with.
# The radius for the label-free score. An ε computed from one image affects it far more than a
# batch's ε does. At the paper's ρ it overturns nearly every prediction, and the score would then
# just equal the original confidence.
LABEL_FREE_RHO = 0.001

_GALLERY_SIZE = 8


def batch_scores(cases: Mapping[str, Case]) -> dict[str, Tensor]:
    """Return the paper's OOD score [N] for the examples of each group.

    The score is max p − max p̂: the fall in confidence when the weights move by ε, which comes from
    the mean loss of a labelled batch. The groups are shuffled together as in training, because a
    batch from a single group would reveal the group to the score.
    """
    first = next(iter(cases.values()))
    landscape, samples = first.landscape, [case.sample for case in cases.values()]
    scores = torch.cat([case.logits for case in cases.values()]).softmax(1).amax(1)
    pool = Sample(torch.cat([s.inputs for s in samples]), torch.cat([s.targets for s in samples]))
    order = torch.randperm(len(pool), generator=first.generator("ood"))
    for rows in order.tensor_split(math.ceil(len(pool) / BATCH)):
        shifted = landscape.theta + RHO * unit_vector(landscape.gradient(pool[rows]))
        scores[rows] -= landscape.logits(pool[rows], shifted).softmax(1).amax(1)
    return dict(zip(cases, scores.split([len(sample) for sample in samples]), strict=True))


def label_free_scores(model: nn.Module, images: Tensor) -> Tensor:
    """Return an OOD score [N] for each image that needs no labels. Higher is more unusual.

    The score is p(ŷ) − p̂(ŷ), in float64: the fall in the probability of the predicted class ŷ when
    the weights move by ε against that prediction. Each image is scored independently.
    """
    with evaluating(model):
        scores = list(_lost_confidence(Landscape(model, cross_entropy), images))
    return torch.tensor(scores, dtype=torch.float64)


def per_image_scores(case: Case) -> dict[ScoreKind, list[float]]:
    """Return the OOD scores that depend on one image alone, `confidence` and `label_free`.

    `confidence` is 1 − max p, so that a high score of any kind marks an unusual image.
    """
    uncertainties = (1 - case.logits.softmax(1).amax(1)).tolist()
    lost = list(_lost_confidence(case.landscape, case.sample.inputs))
    return {"confidence": uncertainties, "label_free": lost}


def _lost_confidence(landscape: Landscape, images: Tensor) -> Iterator[float]:
    """Yield how much each image's top probability falls after a weight step against it."""
    for image in images.split(1):
        theta = landscape.theta.detach().requires_grad_()
        logits = landscape.outputs(image, theta)[0].cpu().double()
        label = int(logits.argmax())
        # The loss rises with these log odds, whose gradient does not underflow when p is near 1.
        against = torch.cat([logits[:label], logits[label + 1 :]]).logsumexp(0) - logits[label]
        epsilon = LABEL_FREE_RHO * unit_vector(gradient_or_zeros(against, theta))
        with torch.no_grad():
            after = landscape.outputs(image, theta + epsilon)[0].cpu().double()
            lost = logits.softmax(0)[label] - after.softmax(0)[label]
        yield float(lost)


def separation(scores: Scores, reference: str) -> dict[str, dict[ScoreKind, Estimate]]:
    """Return the AUROC with which each kind of OOD score tells each group from the `reference`.

    The result is keyed by group, without the reference, and then by the kind of score. Raises
    `Inapplicable` if there is only one group.
    """
    if len(scores) < 2:
        raise Inapplicable("It needs two groups to tell apart, and there is one.")
    as_float64 = partial(torch.tensor, dtype=torch.float64)
    return {
        name: {
            kind: auroc(as_float64(group_scores[kind]), as_float64(scores[reference][kind]))
            for kind in group_scores
        }
        for name, group_scores in scores.items()
        if name != reference
    }


def auroc(positives: Tensor, negatives: Tensor) -> Estimate:
    """Return the area under the ROC curve, with DeLong's 95% interval.

    This is the probability that one of the scores `positives` [N] exceeds one of `negatives` [M].
    """
    above, below = _share_below(positives, negatives), _share_below(negatives, positives)
    # Perfect separation shows no variance, so the rule of three gives the interval instead.
    half_width = math.hypot(interval_half_width(above), interval_half_width(below)) or 3 / min(
        len(positives), len(negatives)
    )
    return clamp_estimate(symmetric_estimate(float(above.mean()), half_width), 0, 1)


def _share_below(values: Tensor, among: Tensor) -> Tensor:
    """Return the share of `among` that lies below each of `values`. A tie counts as a half."""
    ordered = among.sort().values
    ranks = torch.searchsorted(ordered, values) + torch.searchsorted(ordered, values, right=True)
    return ranks.double() / (2 * len(among))


def gallery(cases: Mapping[str, Case], scores: Scores, kind: ScoreKind) -> list[GalleryImage]:
    """Collect the images with the highest scores of one `kind`, over all groups."""
    inputs = next(iter(cases.values())).sample.inputs
    if inputs.ndim != 4:
        raise Inapplicable(
            f"It needs images [N, C, H, W], and the inputs are {describe_shape(inputs)}."
        )
    everything = (
        (score, group, index)
        for group, values in scores.items()
        for index, score in enumerate(values[kind])
    )
    return [
        {
            "group": group,
            "index": index,
            "score": score,
            "label": int(cases[group].sample.targets[index]),
            "predicted": int(cases[group].logits[index].argmax()),
            "png": _png(cases[group].sample.inputs[index]),
        }
        for score, group, index in nlargest(_GALLERY_SIZE, everything)
    ]


def _png(image: Tensor) -> str:
    """Encode an image [C, H, W] as a PNG in base64."""
    image = image.float()
    if image.min() < 0 or image.max() > 1:  # A user's loader may have standardised it.
        image = (image - image.min()) / (image.max() - image.min()).clamp(min=1e-12)
    return base64.b64encode(as_png([[image]])).decode()
