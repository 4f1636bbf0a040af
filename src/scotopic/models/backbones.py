"""`timm:NAME`. timm takes seconds to import, so it is imported only when one is named."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import nn

from scotopic.errors import InputError, some, suggest
from scotopic.models.state_dicts import read_state_dict

_PREFIX = "timm:"
_LEAST_SIDE = 96  # These networks shrink an image 32 times, which leaves 3×3 of this.


def is_backbone(name: str) -> bool:
    return name.startswith(_PREFIX)


def full_name(name: str) -> str:
    """With the tag of its weights, since timm's default tag changes between releases."""
    config = config_of(name)
    return f"{_PREFIX}{config.architecture}.{config.tag}" if config and config.tag else name


def config_of(name: str) -> Any:
    """timm's description of the weights. Only names in its registry are taken: no hub, no path."""
    import timm

    architecture, _, tag = name.removeprefix(_PREFIX).partition(".")
    known = timm.list_models(include_tags=bool(tag))
    if timm.is_model(architecture) and (not tag or f"{architecture}.{tag}" in known):
        return timm.models.get_pretrained_cfg(name.removeprefix(_PREFIX))
    advice = suggest(name.removeprefix(_PREFIX), known)
    if not advice.startswith("Did"):
        advice = "timm.list_models(pretrained=True) gives the names."
    raise InputError(f"--model cannot be {name!r}: timm has no such model. {advice}")


def input_size(name: str, size: Sequence[int]) -> tuple[int, int]:
    """The (H, W) at which the network is to see images of `size`."""
    config = config_of(name)
    if config and config.fixed_input_size:
        return config.input_size[1], config.input_size[2]
    factor = max(1, _LEAST_SIDE / math.sqrt(size[0] * size[1]))
    return round(size[0] * factor), round(size[1] * factor)


def has_batch_norm(name: str) -> bool:
    with torch.random.fork_rng([]):
        modules = backbone(name, (3,), 2).modules()
    return any(isinstance(module, nn.BatchNorm2d) for module in modules)


def backbone(name: str, shape: Sequence[int], outputs: int, **keywords: Any) -> nn.Module:
    import timm

    network: nn.Module = timm.create_model(
        name.removeprefix(_PREFIX), in_chans=shape[0], num_classes=outputs, **keywords
    )
    return network


def pretrained(name: str, shape: Sequence[int], outputs: int, file: str | None) -> nn.Module:
    """With the published weights, or with those in `file`. timm adapts the outer layers."""
    if file is not None:
        return _from_file(name, shape, outputs, file)
    remedy = (
        "give the file as --weights; or train from scratch with --weights none, "
        "or with --model small"
    )
    return downloaded(name, shape, outputs, remedy)


def downloaded(name: str, shape: Sequence[int], outputs: int, remedy: str) -> nn.Module:
    """`remedy` ends the advice for a machine without a connection."""
    config = config_of(name)
    if not (config and config.has_weights):
        raise InputError(f"{name} has no published weights. Give --weights a file, or none.")
    try:
        return backbone(name, shape, outputs, pretrained=True)
    except Exception as error:  # The hub's client has many errors, which differ by version.
        source = f"huggingface.co/{config.hf_hub_id}" if config.hf_hub_id else config.url
        raise InputError(
            f"Cannot download the weights of {name} ({type(error).__name__}). Without a "
            f"connection, get them from {source} elsewhere and {remedy}."
        ) from None


def _from_file(name: str, shape: Sequence[int], outputs: int, file: str) -> nn.Module:
    remedy = "Give the weights of that very model."
    # Drop the head, so that timm need not know how many classes the file was trained on.
    overlay = {"state_dict": read_state_dict(file), "num_classes": -1}
    with torch.random.fork_rng([]):
        untrained = backbone(name, shape, outputs).state_dict()
    try:
        network = backbone(name, shape, outputs, pretrained=True, pretrained_cfg_overlay=overlay)
    except (RuntimeError, KeyError):
        raise InputError(f"The tensors in {file} do not fit {name}. {remedy}") from None
    # timm passes over whatever the file lacks, which then keeps its random start.
    head = set(head_of(network).parameters())
    if absent := [
        key
        for key, one in network.named_parameters()
        if one not in head and one.ndim > 1 and one.any() and torch.equal(one, untrained[key])
    ]:
        raise InputError(f"{file} lacks {some(absent, 3)} of {name}. {remedy}")
    return network


def head_of(network: nn.Module) -> nn.Module:
    """The classifier that a timm model names, or else the last layer with parameters."""
    if callable(named := getattr(network, "get_classifier", None)):
        head = named()
        return head if isinstance(head, nn.Module) else nn.ModuleList(head)
    return [one for one in network.modules() if list(one.parameters(recurse=False))][-1]
