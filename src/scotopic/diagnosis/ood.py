"""SharpDRO's OOD score: the confidence that an image loses when θ moves to θ+ε."""

import base64
import math
from collections.abc import Iterator, Mapping
from functools import partial
from heapq import nlargest

import torch
from torch import Tensor, nn

from scotopic.diagnosis.case import Case, form
from scotopic.diagnosis.estimates import around, reach_of, within
from scotopic.diagnosis.landscape import (
    Inapplicable,
    Landscape,
    Sample,
    evaluating,
    slope,
    unit,
)
from scotopic.diagnosis.results import GalleryImage, ScoreKind
from scotopic.evaluation.writing import as_png
from scotopic.methods.losses import cross_entropy
from scotopic.runs.results import Estimate

Scores = Mapping[str, Mapping[ScoreKind, list[float]]]  # By group, and then by kind.

BATCH, RHO = 100, 0.05  # As the paper trains.
# An ε aimed at one image is far stronger than a batch's. At the paper's ρ it overturns nearly
# every prediction, and the score then only repeats the confidence that there was to lose.
OWN_RHO = 0.001

_COUNT = 8


def batch_scores(cases: Mapping[str, Case]) -> dict[str, Tensor]:
    """The paper's max p − max p̂ for each group, [N]. ε comes from a labelled batch's mean loss.

    The groups are shuffled together as in training: a batch of one group would give it away.
    """
    first = next(iter(cases.values()))
    landscape, samples = first.landscape, [case.sample for case in cases.values()]
    scores = torch.cat([case.logits for case in cases.values()]).softmax(1).amax(1)
    pool = Sample(torch.cat([s.inputs for s in samples]), torch.cat([s.targets for s in samples]))
    order = torch.randperm(len(pool), generator=first.generator("ood"))
    for rows in order.tensor_split(math.ceil(len(pool) / BATCH)):
        shifted = landscape.theta + RHO * unit(landscape.gradient(pool[rows]))
        scores[rows] -= landscape.logits(pool[rows], shifted).softmax(1).amax(1)
    return dict(zip(cases, scores.split([len(one) for one in samples]), strict=True))


def label_free_scores(model: nn.Module, images: Tensor) -> Tensor:
    """p(ŷ) − p̂(ŷ) for each image alone, float64 [N]. ε comes from its own predicted label ŷ."""
    with evaluating(model):
        scores = list(_lost_confidence(Landscape(model, cross_entropy), images))
    return torch.tensor(scores, dtype=torch.float64)


def own_scores(case: Case) -> dict[ScoreKind, list[float]]:
    """Compute the scores that depend on each image alone.

    `confidence` is 1 − max p, so that a high score of any kind marks an unusual image.
    """
    doubts = (1 - case.logits.softmax(1).amax(1)).tolist()
    lost = list(_lost_confidence(case.landscape, case.sample.inputs))
    return {"confidence": doubts, "label_free": lost}


def _lost_confidence(landscape: Landscape, images: Tensor) -> Iterator[float]:
    for image in images.split(1):
        theta = landscape.theta.detach().requires_grad_()
        logits = landscape.outputs(image, theta)[0].cpu().double()
        label = int(logits.argmax())
        # The loss rises with these log odds, whose gradient does not underflow when p is near 1.
        against = torch.cat([logits[:label], logits[label + 1 :]]).logsumexp(0) - logits[label]
        epsilon = OWN_RHO * unit(slope(against, theta))
        with torch.no_grad():
            after = landscape.outputs(image, theta + epsilon)[0].cpu().double()
            lost = logits.softmax(0)[label] - after.softmax(0)[label]
        yield float(lost)


def separation(scores: Scores, reference: str) -> dict[str, dict[ScoreKind, Estimate]]:
    """Measure how well each kind of score tells each other group from the `reference`."""
    if len(scores) < 2:
        raise Inapplicable("It needs two groups to tell apart, and there is one.")
    exact = partial(torch.tensor, dtype=torch.float64)
    return {
        name: {kind: auroc(exact(own[kind]), exact(scores[reference][kind])) for kind in own}
        for name, own in scores.items()
        if name != reference
    }


def auroc(sought: Tensor, others: Tensor) -> Estimate:
    """The chance that one of `sought` [N] outscores one of `others` [M], with DeLong's interval."""
    above, below = _share_below(sought, others), _share_below(others, sought)
    # A perfect split shows no spread: the rule of three then bounds what was missed.
    reach = math.hypot(reach_of(above), reach_of(below)) or 3 / min(len(sought), len(others))
    return within(around(float(above.mean()), reach), 0, 1)


def _share_below(values: Tensor, among: Tensor) -> Tensor:
    """A tie counts half."""
    ordered = among.sort().values
    ranks = torch.searchsorted(ordered, values) + torch.searchsorted(ordered, values, right=True)
    return ranks.double() / (2 * len(among))


def gallery(cases: Mapping[str, Case], scores: Scores, kind: ScoreKind) -> list[GalleryImage]:
    """Collect the images with the highest scores of one `kind`, over all groups."""
    inputs = next(iter(cases.values())).sample.inputs
    if inputs.ndim != 4:
        raise Inapplicable(f"It needs images [N, C, H, W], and the inputs are {form(inputs)}.")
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
        for score, group, index in nlargest(_COUNT, everything)
    ]


def _png(image: Tensor) -> str:
    image = image.float()
    if image.min() < 0 or image.max() > 1:  # A user's loader may have standardised it.
        image = (image - image.min()) / (image.max() - image.min()).clamp(min=1e-12)
    return base64.b64encode(as_png([[image]])).decode()
