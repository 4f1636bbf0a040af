"""`model.safetensors`: a classifier's weights, with its blueprint and its training as metadata."""

import os
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from scotopic.errors import InputError
from scotopic.models.classifier import Blueprint, Classifier
from scotopic.options.train import TrainOptions
from scotopic.runs.folder import CONFIG, MODEL
from scotopic.runs.tensors import read_tensors, write_tensors

# What an evaluation needs to name the model, and to repeat its test noise, without the run folder.
_TRAINING = ("method", "mix", "degrade", "corruption", "ladder", "seed")


def write_model(
    folder: Path, blueprint: Blueprint, weights: Mapping[str, Tensor], options: TrainOptions
) -> None:
    training = {name: getattr(options, name) for name in _TRAINING}
    document = {"task": "classify", "blueprint": asdict(blueprint), "training": training}
    write_tensors(folder / MODEL, weights, document)


def load(run: str | os.PathLike[str]) -> Classifier:
    """The selected model of a run, on the CPU and in evaluation mode.

    It is an `nn.Module` from images [N, C, H, W] in 0..1 to logits, in the order of its `classes`.
    `run` is the run's folder, or its `model.safetensors` alone.
    """
    return read_model(run)[0]


def read_model(run: str | os.PathLike[str]) -> tuple[Classifier, dict[str, Any]]:
    """The model, and how it was trained."""
    remedy = "Give the folder that scotopic train wrote."
    path = Path(run).expanduser()
    if path.is_dir() and not (path / MODEL).exists():
        if (path / CONFIG).exists():
            remedy = "Its first epoch has not finished: wait for it, or train with --resume."
        raise InputError(f"{path} holds no {MODEL}. {remedy}")
    if not path.exists():
        raise InputError(f"{path} does not exist. {remedy}")
    path = path / MODEL if path.is_dir() else path
    weights, document = read_tensors(path, remedy)
    try:
        with torch.random.fork_rng([]):  # Loading must not move the caller's random numbers.
            model = Classifier(Blueprint(**document["blueprint"]))
        model.load_state_dict(weights)
        return model.eval(), {name: document["training"][name] for name in _TRAINING}
    except (KeyError, TypeError, RuntimeError):
        raise InputError(f"{path} does not hold the weights of a model. {remedy}") from None
