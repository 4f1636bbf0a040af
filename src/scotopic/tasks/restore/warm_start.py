"""Initialise a restoration model from the weights of an earlier run, for `--weights`."""

from dataclasses import replace

from scotopic.runs.weights import check_same, read_earlier_model
from scotopic.tasks.restore.model import Restorer, RestorerConfig


def warm_started_model(config: RestorerConfig, weights: str) -> Restorer:
    """Load the network of the run `weights`, and return it ready to train on new data.

    `config` was built for the new data. An `InputError` is raised if the earlier run had another
    architecture, channel count, brightness mode or number of neighbours. With `--brightness fixed`,
    the earlier run's normalisation is kept.
    """
    start = read_earlier_model(weights, RestorerConfig)
    earlier = start.config
    check_same(weights, "the model", earlier.model, config.model, "Drop --model.")
    check_same(
        weights, "a channel count of", earlier.channels, config.channels, "Convert the images."
    )
    check_same(weights, "--brightness", earlier.brightness, config.brightness, "Drop that option.")
    check_same(weights, "--neighbours", earlier.depth // 2, config.depth // 2, "Drop that option.")
    # A network with fixed brightness has learned its data's normalisation, so that is kept.
    if config.brightness == "fixed":
        inputs = replace(config.inputs, mean=earlier.inputs.mean, std=earlier.inputs.std)
        targets = replace(config.targets, mean=earlier.targets.mean, std=earlier.targets.std)
        config = replace(config, inputs=inputs, targets=targets)
    return replace(start, config=replace(config, gated=earlier.gated)).build(Restorer).train()
