"""Initialise a classifier from the weights of an earlier run (`--weights RUN`)."""

from collections.abc import Sequence
from dataclasses import replace

from torch import nn

from scotopic.errors import InputError
from scotopic.models.config import ModelConfig
from scotopic.models.dinov2 import FeatureNetwork
from scotopic.models.image_model import ImageModel
from scotopic.models.pretrained import head_of
from scotopic.options.models import is_dinov2
from scotopic.options.train import TrainOptions
from scotopic.runs.weights import check_same, read_earlier_model


def warm_started_model(config: ModelConfig, options: TrainOptions, weights: str) -> ImageModel:
    """Build a model for the new data, initialised from the earlier run at the path `weights`.

    `config` is the model config that the new data would get. In the last layer, classes that both
    runs share keep their weights, and new classes get fresh ones.
    """
    start = read_earlier_model(weights, ModelConfig)
    check_same(weights, "the model", start.config.model, config.model, "Drop --model.")
    check_same(weights, "the width", start.config.width, config.width, "Drop --width.")
    theirs, ours = ("on" if side.attention else "off" for side in (start.config, config))
    check_same(weights, "--attention", theirs, ours, "Leave that flag out.")
    earlier = start.build(ImageModel)
    # Use the last layer from before it was fitted to the validation images, since the new run may
    # validate on the same ones.
    if start.earlier_head:
        head_of(earlier.network).load_state_dict(start.earlier_head)
    model = ImageModel(_with_earlier_preprocessing(config, start.config, options, weights))
    if isinstance(earlier.network, FeatureNetwork) and options.network_size:
        # This resamples the position embedding.
        earlier.network.body.set_input_size(img_size=model.config.network_shape[1:])
    tensors, fresh = earlier.network.state_dict(), model.network.state_dict()
    earlier_indices = {name: index for index, name in enumerate(earlier.classes)}
    new_rows = [index for index, name in enumerate(config.classes) if name in earlier_indices]
    old_rows = [earlier_indices[config.classes[index]] for index in new_rows]
    for key in _head_parameter_names(model.network):
        if fresh[key].shape[1:] == tensors[key].shape[1:] and len(fresh[key]) == len(
            config.classes
        ):
            rows = fresh[key].clone()
            rows[new_rows] = tensors[key][old_rows]
            tensors[key] = rows
    try:
        model.network.load_state_dict(tensors)
    except RuntimeError:
        raise InputError(
            f"The weights of {weights} do not fit {config.model} for these classes and this size. "
            "If you gave --image-size, drop it. In a model of your own, only the last layer may "
            "depend on the classes."
        ) from None
    return model


def _with_earlier_preprocessing(
    config: ModelConfig, start: ModelConfig, options: TrainOptions, weights: str
) -> ModelConfig:
    """Return `config` with the input normalisation and network size of the earlier run, `start`.

    A different `exposure` changes the input values, so the new data's mean and standard deviation
    are then kept. Unless `--network-size` is set, the network size is inherited for DINOv2, and
    for other models if the image size is unchanged.
    """
    channels = len(start.mean)
    if config.shape[0] != 1:  # Greyscale images can be fed to a colour model.
        check_same(weights, "a channel count of", channels, config.shape[0], "Convert the images.")
    mean, std = start.mean, start.std
    if config.exposure != start.exposure:
        mean, std = ([*values] * channels for values in (config.mean, config.std))
    size_suits = tuple(config.shape[1:]) == tuple(start.shape[1:]) or is_dinov2(config.model)
    size = start.network_size if size_suits and not options.network_size else config.network_size
    return replace(config, mean=mean[:channels], std=std[:channels], network_size=size)


def _head_parameter_names(network: nn.Module) -> Sequence[str]:
    """Return the state-dict keys of the parameters of the network's last layer."""
    head = set(map(id, head_of(network).parameters()))
    return [key for key, parameter in network.named_parameters() if id(parameter) in head]
