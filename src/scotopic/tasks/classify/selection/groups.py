"""Decide whether `auto` should balance the user's groups, by comparing that with plain training."""

from collections.abc import Callable
from dataclasses import replace

from scotopic.data.datasets.dataset import ImageDataset
from scotopic.data.datasets.groups import scoring_columns
from scotopic.evaluation.labels import LabelEvalSet
from scotopic.options.models import SMALL, is_dinov2
from scotopic.options.train import TrainOptions
from scotopic.tasks.classify.selection.trials import SmallTrials, run_trial
from scotopic.training.epoch_selection import validation_score
from scotopic.training.probe.features import FeatureCache

_HEAD_STEPS = 400


def balancing_helps(
    train: ImageDataset,
    val: ImageDataset,
    run: TrainOptions,
    cache: FeatureCache,
    say: Callable[[str], None],
) -> bool:
    """Test whether the method of `run` gives the worst validation group a higher score than ERM.

    A DINOv2 backbone is tried with only its last layer trained. A small network on thumbnails
    stands in for any other. Each method gets one short training run, and `say` receives both
    scores. ERM is plain training, which ignores the groups.
    """
    if is_dinov2(run.model) and run.weights is None:
        steps = _HEAD_STEPS
        recipe = {"model": run.model, "degrade": False, "precision": run.precision, "probe": False}
        recipe |= {"network_size": run.network_size} if run.network_size else {}
    else:
        thumbnails = SmallTrials(train, val, run, columns=run.groups)
        train, val, steps = thumbnails.train, thumbnails.val, thumbnails.steps
        recipe = {"model": SMALL, "degrade": run.degrade, "corruption": run.corruption}
    recipe |= {"exposure": run.exposure, "group": run.groups}
    eval_set = LabelEvalSet(val, None, 0, "trial", scoring_columns(val, run.groups))
    scoring_options = replace(run, select="worst", min_group_size=min(run.min_group_size, len(val)))
    scores = {}
    for method in ("erm", run.method):
        model = run_trial(train, run, steps, method, cache, **recipe).model
        scores[method] = validation_score(
            eval_set.summarise(eval_set.score(model)), scoring_options
        )
    winner = run.method if scores[run.method] > scores["erm"] else "erm"
    listed = ", ".join(f"{method} {score:.0%}" for method, score in scores.items())
    say(f"Selected {winner} (--method). In short trials the worst validation group had: {listed}.")
    return winner != "erm"
