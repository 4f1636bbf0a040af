"""A classifier that goes on from one of our own runs."""

from collections.abc import Sequence
from dataclasses import replace

from torch import nn

from scotopic.errors import InputError
from scotopic.models.config import ModelConfig
from scotopic.models.image_model import ImageModel
from scotopic.models.pretrained import head_of
from scotopic.options.models import is_dinov2
from scotopic.options.train import TrainOptions
from scotopic.runs.weights import check_same, read_start


def continued(own: ModelConfig, options: TrainOptions, weights: str) -> ImageModel:
    """Build the model from the run `weights`. `own` is the config that the new data would give."""
    start = read_start(weights, ModelConfig)
    check_same(weights, "the model", start.config.model, own.model, "Drop --model.")
    check_same(weights, "the width", start.config.width, own.width, "Drop --width.")
    earlier = start.build(ImageModel)
    if start.earlier_head:  # The new run may validate on the same images.
        head_of(earlier.network).load_state_dict(start.earlier_head)
    model = ImageModel(_standardised_alike(own, start.config, options, weights))
    tensors, fresh = earlier.network.state_dict(), model.network.state_dict()
    places = {name: place for place, name in enumerate(earlier.classes)}
    new = [place for place, name in enumerate(own.classes) if name in places]
    old = [places[own.classes[place]] for place in new]
    for key in _of_the_head(model.network):
        if fresh[key].shape[1:] == tensors[key].shape[1:] and len(fresh[key]) == len(own.classes):
            rows = fresh[key].clone()
            rows[new] = tensors[key][old]
            tensors[key] = rows
    try:
        model.network.load_state_dict(tensors)
    except RuntimeError:
        raise InputError(
            f"The weights of {weights} do not fit {own.model} for these classes and this size. "
            "Drop --image-size; a model of your own must have the classes in its last layer alone."
        ) from None
    return model


def _standardised_alike(
    own: ModelConfig, start: ModelConfig, options: TrainOptions, weights: str
) -> ModelConfig:
    """Another exposure gives other values, so it keeps the new data's mean and deviation."""
    channels = len(start.mean)
    if own.shape[0] != 1:  # Grey images can stand for colour.
        check_same(weights, "a channel count of", channels, own.shape[0], "Convert the images.")
    mean, std = start.mean, start.std
    if own.exposure != start.exposure:
        mean, std = ([*one] * channels for one in (own.mean, own.std))
    same = tuple(own.shape[1:]) == tuple(start.shape[1:]) and options.network_size is None
    size = start.network_size if same or is_dinov2(own.model) else own.network_size
    return replace(own, mean=mean[:channels], std=std[:channels], network_size=size)


def _of_the_head(network: nn.Module) -> Sequence[str]:
    head = set(map(id, head_of(network).parameters()))
    return [key for key, one in network.named_parameters() if id(one) in head]
