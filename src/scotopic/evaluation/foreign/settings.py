"""Resolve the classes and the preprocessing of a model that was trained elsewhere."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from scotopic.data.datasets.sources import Source
from scotopic.data.names import sorted_names
from scotopic.data.pixels.arrays import Shape
from scotopic.data.pixels.white_level import Levels
from scotopic.errors import InputError, abbreviated_list
from scotopic.evaluation.evaluated_model import EvaluatedModel
from scotopic.evaluation.foreign import class_orders
from scotopic.evaluation.foreign.framing import Framing, framed
from scotopic.evaluation.foreign.model import ForeignClassifier, output_count_error, with_weights
from scotopic.models import backbones, pretrained
from scotopic.models.factories import import_network_factory
from scotopic.models.onnx_network import OnnxNetwork
from scotopic.options.checks import Options, flag
from scotopic.options.evaluate import FOREIGN_OPTIONS

_DEFAULT_PREPROCESSING: Options = {
    "resize": "stretch",
    "crop": 1.0,
    "interpolation": "bilinear",
    "channel_order": "rgb",
    "scale": 1.0,
    "mean": (0.0,),
    "std": (1.0,),
}


def names_network(model: str | os.PathLike[str]) -> bool:
    """Return whether `model` is `timm:NAME` or `package.module:factory`, rather than a path."""
    name = os.fspath(model)
    named = backbones.is_timm_model(name) or re.fullmatch(r"[\w.]+:[\w.]+", name)
    return bool(named) and not Path(name).exists()


def check_foreign(name: str, graph: OnnxNetwork | None, given: Options) -> None:
    """Check the options `given` for an externally trained model, before any data is read.

    `graph` is the network of an ONNX file, if `name` is one. Raises `InputError` for options that
    are missing or that conflict.
    """
    published = not graph and backbones.is_timm_model(name) and "weights" not in given
    if graph and "weights" in given:
        raise InputError(f"{name} holds its own weights. Drop --weights.")
    if not graph and not published and "weights" not in given:
        raise InputError(f"{name} makes an untrained network. Give --weights its file.")
    if published and not getattr(backbones.config_of(name), "num_classes", 0):
        raise InputError(
            f"{name} has no published classifier. Give --weights, or fine-tune it with train."
        )
    if not published and "classes" not in given:
        raise InputError(f"The order of {name}'s classes is unknown. {class_orders.REMEDY}")
    rescaled = given.get("scale", 1) != 1 and not {"mean", "std"} <= given.keys()
    if rescaled and not graph and backbones.is_timm_model(name):
        raise InputError("timm's mean and deviation are for --scale 1. Give --mean and --std too.")
    if graph and graph.dtype == np.uint8 and (unusable := sorted({"mean", "std"} & given.keys())):
        raise InputError(
            f"{name} takes bytes, which cannot hold normalised values. Drop {flag(unusable[0])}."
        )


def evaluated_foreign(
    name: str, graph: OnnxNetwork | None, given: Options, source: Source
) -> tuple[EvaluatedModel, Source]:
    """Load an externally trained model. Return it, and `source` resized and cropped for it.

    `graph` is the network of an ONNX file, if `name` is one.
    """
    explicit = {option: given[option] for option in FOREIGN_OPTIONS if option in given}
    config = backbones.config_of(name) if not graph and backbones.is_timm_model(name) else None
    settings = {**_DEFAULT_PREPROCESSING, **_defaults(graph, config, explicit), **explicit}
    shape = _shape(name, graph, config, settings, source)
    data = sorted_names(label for listing in source.listings.values() for label in listing.classes)
    with torch.random.fork_rng([]):
        network, classes = _network(name, graph, config, settings, shape, data)
    normalisation = {key: settings[key] for key in ("scale", "mean", "std")}
    model = ForeignClassifier(
        name, network, bgr=settings["channel_order"] == "bgr", **normalisation
    )
    outputs = model.count_outputs(shape)
    classes = classes or class_orders.given_classes(settings["classes"], data, max(2, outputs))
    if max(2, outputs) != len(classes):
        raise output_count_error(name, outputs, len(classes))
    settings["image_size"] = f"{shape[2]}x{shape[1]}"
    say = source.context.choices.append
    if outputs == 1:
        kind = "probability" if model.gives_probabilities else "logit"
        say(f"The single output is read as the {kind} of {classes[1]}, the second of --classes.")
    if graph and len(graph.outputs) > 1:
        say(f"Of the outputs {abbreviated_list(graph.outputs)}, the first is scored.")
    if not config and not explicit.keys() & normalisation.keys():
        say(
            f"The model gets values from 0 to {settings['scale']:g}, without normalisation. If it "
            "expects other inputs, give --mean, --std or --scale."
        )
    framing = Framing(settings["resize"], settings["crop"], settings["interpolation"])
    levels = Levels(
        forgiving="scale" in explicit
    )  # --scale says what the type's largest value becomes.
    evaluated = EvaluatedModel(lambda: model, classes, shape, levels, settings=settings)
    return evaluated, framed(source, framing)


def _defaults(graph: OnnxNetwork | None, config: Any, explicit: Options) -> Options:
    """Return the preprocessing options that the ONNX `graph` or timm's `config` implies."""
    if config is None:
        scale = {"scale": 255.0} if graph and graph.dtype == np.uint8 else {}
        return {**scale, "resize": "crop"} if "crop" in explicit else scale
    if config.crop_mode == "border" and "resize" not in explicit:
        raise InputError(
            "timm pads this model's images to a square, which scotopic does not support. Choose "
            "a --resize."
        )
    return {
        "resize": "stretch" if config.crop_mode == "squash" else "crop",
        "crop": 1.0 if explicit.get("resize") == "stretch" else float(config.crop_pct),
        "interpolation": config.interpolation,
        "mean": tuple(config.mean),
        "std": tuple(config.std),
    }


def _shape(
    name: str, graph: OnnxNetwork | None, config: Any, settings: Options, source: Source
) -> Shape:
    """Return the input shape [C, H, W]: from the model, or else the options, or else the data."""
    size, stated = source.context.options.size, max(len(settings["mean"]), len(settings["std"]))
    known: Sequence[int | None] = graph.shape if graph else (None,) * 3
    if config:
        known = (config.input_size[0], *(size or config.input_size[1:]))
    if size and any(fixed not in (None, side) for fixed, side in zip(known[1:], size, strict=True)):
        raise InputError(f"{name} takes {known[2]}×{known[1]} pixels only. Drop --image-size.")
    data_shape = source.suggested_shape(list(source.listings)[-1])
    channels = known[0] or (stated if stated > 1 else data_shape[0])
    if config and "weights" in settings and len(settings["mean"]) != channels:
        channels = len(settings["mean"])  # It was fine-tuned with another in_chans.
    for option in ("mean", "std"):
        if len(settings[option]) not in (1, channels):
            raise InputError(
                f"{flag(option)} has {len(settings[option])} values, and the model takes "
                f"{channels} channel{'s' if channels > 1 else ''}. Give one for each."
            )
    if settings["channel_order"] == "bgr" and channels != 3:
        raise InputError(f"--channel-order bgr needs three channels, not {channels}. Drop it.")
    return channels, known[1] or data_shape[1], known[2] or data_shape[2]


def _network(
    name: str,
    graph: OnnxNetwork | None,
    config: Any,
    settings: Options,
    shape: Shape,
    data: Sequence[str],
) -> tuple[nn.Module, list[str] | None]:
    """Build the externally trained network, and return it with its class names.

    It is the ONNX `graph`, or the network `name` with the weights that `settings` name, or else
    timm's published model with `config`. `data` lists the data's classes. The names are None if
    they cannot be resolved until the network's outputs have been counted.
    """
    if graph:
        return graph, None
    if "weights" in settings:
        classes = class_orders.given_classes(settings["classes"], data, None)
        return _load_trained(name, settings["weights"], shape, len(classes)), classes
    published = None
    if "classes" not in settings:
        published = class_orders.imagenet_classes(config.num_classes, data)
        if published is None:
            raise InputError(
                f"None of the data's classes ({abbreviated_list(data)}) is known to be among the "
                f"{config.num_classes:,} outputs of {name}. Name ImageNet's classes by WordNet id, "
                f"such as n01440764; or fine-tune it with train. {class_orders.REMEDY}"
            )
    remedy = "give the file as --weights, with --classes"
    return pretrained.download_pretrained(name, shape, config.num_classes, remedy), published


def _load_trained(name: str, file: str, shape: Shape, classes: int) -> nn.Module:
    """Build the network `name` and load its weights from `file`.

    For two classes, a network with a single output is tried if one with two does not fit.
    """

    def with_outputs(count: int) -> nn.Module:
        if backbones.is_timm_model(name):
            network = backbones.backbone(name, shape, count)
        else:
            network = import_network_factory(name, "the model")(shape, count)
        return with_weights(network, name, file, count)

    try:
        return with_outputs(classes)
    except InputError:
        if classes == 2:
            with suppress(InputError):
                return with_outputs(1)
        raise
