"""A restorer that goes on from one of our own runs."""

from dataclasses import replace

from scotopic.runs.weights import check_same, read_start
from scotopic.tasks.restore.model import Restorer, RestorerConfig


def continued(own: RestorerConfig, weights: str) -> Restorer:
    """The run's network, in the new data's config, `own`."""
    start = read_start(weights, RestorerConfig)
    before = start.config
    check_same(weights, "the model", before.model, own.model, "Drop --model.")
    check_same(weights, "a channel count of", before.channels, own.channels, "Convert the images.")
    check_same(weights, "--brightness", before.brightness, own.brightness, "Drop that option.")
    check_same(weights, "--neighbours", before.depth // 2, own.depth // 2, "Drop that option.")
    if own.brightness == "fixed":  # Such a network has learned its data's means and deviations.
        inputs = replace(own.inputs, mean=before.inputs.mean, std=before.inputs.std)
        targets = replace(own.targets, mean=before.targets.mean, std=before.targets.std)
        own = replace(own, inputs=inputs, targets=targets)
    return replace(start, config=replace(own, gated=before.gated)).build(Restorer).train()
