"""Settle the classes and the preprocessing of a model that was trained elsewhere."""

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
from scotopic.data.names import in_order
from scotopic.data.pixels.arrays import Shape
from scotopic.data.pixels.white_level import Levels
from scotopic.errors import InputError, some
from scotopic.evaluation.evaluated_model import EvaluatedModel
from scotopic.evaluation.foreign import class_orders
from scotopic.evaluation.foreign.framing import Framing, framed
from scotopic.evaluation.foreign.model import Foreign, with_weights, wrong_count
from scotopic.models import backbones, pretrained
from scotopic.models.factories import imported_factory
from scotopic.models.onnx_network import OnnxNetwork
from scotopic.options.checks import Options, flag
from scotopic.options.evaluate import FOREIGN_OPTIONS

_PLAIN: Options = {
    "resize": "stretch",
    "crop": 1.0,
    "interpolation": "bilinear",
    "channel_order": "rgb",
    "scale": 1.0,
    "mean": (0.0,),
    "std": (1.0,),
}


def names_network(model: str | os.PathLike[str]) -> bool:
    """Whether `model` is `timm:NAME` or `package.module:factory`, and not a path."""
    name = os.fspath(model)
    named = backbones.is_backbone(name) or re.fullmatch(r"[\w.]+:[\w.]+", name)
    return bool(named) and not Path(name).exists()


def check_foreign(name: str, graph: OnnxNetwork | None, given: Options) -> None:
    """Refuse what is wrong whatever the data."""
    published = not graph and backbones.is_backbone(name) and "weights" not in given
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
    if rescaled and not graph and backbones.is_backbone(name):
        raise InputError("timm's mean and deviation are for --scale 1. Give --mean and --std too.")
    if graph and graph.dtype == np.uint8 and (idle := sorted({"mean", "std"} & given.keys())):
        raise InputError(
            f"{name} takes bytes, which cannot hold normalised values. Drop {flag(idle[0])}."
        )


def evaluated_foreign(
    name: str, graph: OnnxNetwork | None, given: Options, source: Source
) -> tuple[EvaluatedModel, Source]:
    """Open a model from elsewhere. Return it with `source`, framed as the model expects.

    `graph` is the network of an ONNX file, if `name` is one.
    """
    own = {option: given[option] for option in FOREIGN_OPTIONS if option in given}
    config = backbones.config_of(name) if not graph and backbones.is_backbone(name) else None
    settings = {**_PLAIN, **_defaults(graph, config, own), **own}
    shape = _shape(name, graph, config, settings, source)
    data = in_order(label for listing in source.listings.values() for label in listing.classes)
    with torch.random.fork_rng([]):
        network, classes = _network(name, graph, config, settings, shape, data)
    standard = {key: settings[key] for key in ("scale", "mean", "std")}
    model = Foreign(name, network, bgr=settings["channel_order"] == "bgr", **standard)
    outputs = model.count_outputs(shape)
    classes = classes or class_orders.given_classes(settings["classes"], data, max(2, outputs))
    if max(2, outputs) != len(classes):
        raise wrong_count(name, outputs, len(classes))
    settings["image_size"] = f"{shape[2]}x{shape[1]}"
    say = source.context.choices.append
    if outputs == 1:
        kind = "probability" if model.gives_probabilities else "logit"
        say(f"The single output is read as the {kind} of {classes[1]}, the second of --classes.")
    if graph and len(graph.outputs) > 1:
        say(f"Of the outputs {some(graph.outputs)}, the first is scored.")
    if not config and not own.keys() & standard.keys():
        say(
            f"The model gets values from 0 to {settings['scale']:g}; see --mean, --std and --scale."
        )
    framing = Framing(settings["resize"], settings["crop"], settings["interpolation"])
    levels = Levels(forgiving="scale" in own)  # --scale says what the type's largest value becomes.
    evaluated = EvaluatedModel(lambda: model, classes, shape, levels, settings=settings)
    return evaluated, framed(source, framing)


def _defaults(graph: OnnxNetwork | None, config: Any, own: Options) -> Options:
    """Return the preprocessing options that the ONNX `graph` or timm's `config` implies."""
    if config is None:
        scale = {"scale": 255.0} if graph and graph.dtype == np.uint8 else {}
        return {**scale, "resize": "crop"} if "crop" in own else scale
    if config.crop_mode == "border" and "resize" not in own:
        raise InputError(
            "timm pads this model's images to a square, which we do not. Choose a --resize."
        )
    return {
        "resize": "stretch" if config.crop_mode == "squash" else "crop",
        "crop": 1.0 if own.get("resize") == "stretch" else float(config.crop_pct),
        "interpolation": config.interpolation,
        "mean": tuple(config.mean),
        "std": tuple(config.std),
    }


def _shape(
    name: str, graph: OnnxNetwork | None, config: Any, settings: Options, source: Source
) -> Shape:
    """The model's own where it has one; otherwise the options', and last the data's."""
    size, stated = source.context.options.size, max(len(settings["mean"]), len(settings["std"]))
    known: Sequence[int | None] = graph.shape if graph else (None,) * 3
    if config:
        known = (config.input_size[0], *(size or config.input_size[1:]))
    if size and any(one not in (None, side) for one, side in zip(known[1:], size, strict=True)):
        raise InputError(f"{name} takes {known[2]}×{known[1]} pixels only. Drop --image-size.")
    found = source.own_shape(list(source.listings)[-1])
    channels = known[0] or (stated if stated > 1 else found[0])
    if config and "weights" in settings and len(settings["mean"]) != channels:
        channels = len(settings["mean"])  # It was fine-tuned with another in_chans.
    for option in ("mean", "std"):
        if len(settings[option]) not in (1, channels):
            raise InputError(
                f"{flag(option)} has {len(settings[option])} values, and the model takes "
                f"{channels} channel{'s' * (channels > 1)}. Give one for each."
            )
    if settings["channel_order"] == "bgr" and channels != 3:
        raise InputError(f"--channel-order bgr needs three channels, not {channels}. Drop it.")
    return channels, known[1] or found[1], known[2] or found[2]


def _network(
    name: str,
    graph: OnnxNetwork | None,
    config: Any,
    settings: Options,
    shape: Shape,
    data: Sequence[str],
) -> tuple[nn.Module, list[str] | None]:
    """And its classes, unless those wait for the count of its outputs."""
    if graph:
        return graph, None
    if "weights" in settings:
        classes = class_orders.given_classes(settings["classes"], data, None)
        return _trained(name, settings["weights"], shape, len(classes)), classes
    published = None
    if "classes" not in settings:
        published = class_orders.imagenet_classes(config.num_classes, data)
        if published is None:
            raise InputError(
                f"None of the data's classes ({some(data)}) is known to be among the "
                f"{config.num_classes:,} outputs of {name}. Name ImageNet's classes by WordNet id, "
                f"such as n01440764; or fine-tune it with train. {class_orders.REMEDY}"
            )
    remedy = "give the file as --weights, with --classes"
    return pretrained.downloaded(name, shape, config.num_classes, remedy), published


def _trained(name: str, file: str, shape: Shape, classes: int) -> nn.Module:
    """Two classes may share one output."""

    def with_outputs(count: int) -> nn.Module:
        if backbones.is_backbone(name):
            network = backbones.backbone(name, shape, count)
        else:
            network = imported_factory(name, "the model")(shape, count)
        return with_weights(network, name, file, count)

    try:
        return with_outputs(classes)
    except InputError:
        if classes == 2:
            with suppress(InputError):
                return with_outputs(1)
        raise
