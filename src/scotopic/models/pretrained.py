"""Start a network from trained weights: timm's published ones, or those in a file."""

import re
import traceback
from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor, nn

from scotopic.errors import DownloadError, InputError, some
from scotopic.models.backbones import backbone, config_of, created
from scotopic.models.state_dicts import read_state_dict

_DOWNLOADERS = ("huggingface_hub", "torch.hub")
_IDLE = re.compile(r"(^|\.)(aux[^.]*\.|num_batches_tracked$)", re.IGNORECASE)
_REMEDY = "Give the weights of that very model."


def pretrained(name: str, shape: Sequence[int], outputs: int, file: str | None) -> nn.Module:
    """With the published weights, or with those in `file`. timm adapts the outer layers."""
    if file is None:
        remedy = (
            "give the file as --weights; or train from scratch with --weights none, "
            "or with --model small"
        )
        return downloaded(name, shape, outputs, remedy)
    tensors, network = read_state_dict(file), backbone(name, shape, outputs)
    try:
        tensors = _translated(tensors, network, name, shape, outputs)
    except Exception:  # Each architecture's converter has errors of its own.
        raise InputError(f"The tensors in {file} do not fit {name}. {_REMEDY}") from None
    return started_from(network, tensors, name, file)


def downloaded(name: str, shape: Sequence[int], outputs: int, remedy: str) -> nn.Module:
    """`remedy` ends the advice for a machine without a connection."""
    config = config_of(name)
    if not (config and config.has_weights):
        raise InputError(f"{name} has no published weights. Give --weights a file, or none.")
    try:
        return created(name, shape, outputs, pretrained=True)
    except Exception as error:
        if not _arose_in_a_download(error):
            raise InputError(
                f"timm cannot make {name} with its published weights, for {shape[0]}-channel "
                f"images ({type(error).__name__}: {error}). Upgrade timm, or choose another model."
            ) from None
        source = f"huggingface.co/{config.hf_hub_id}" if config.hf_hub_id else config.url
        raise DownloadError(
            f"Cannot download the weights of {name} ({type(error).__name__}). Without a "
            f"connection, get them from {source} elsewhere and {remedy}."
        ) from None


def _arose_in_a_download(error: Exception) -> bool:
    """The hub's client has many types of error, which differ by version."""
    modules = (
        one.f_globals.get("__name__", "") for one, _ in traceback.walk_tb(error.__traceback__)
    )
    return isinstance(error, OSError) or any(one.startswith(_DOWNLOADERS) for one in modules)


def _translated(
    tensors: dict[str, Tensor], network: nn.Module, name: str, shape: Sequence[int], outputs: int
) -> dict[str, Tensor]:
    """What timm would load from `tensors`: under its own names, for these channels, and no head.

    It offers that only as part of a load that passes over every missing or spare tensor.
    """
    from unittest.mock import patch

    # With an impossible count of classes, timm drops the file's head whatever its size.
    overlay: dict[str, Any] = {"state_dict": tensors, "num_classes": -1}
    own, stems = network.state_dict(), _layers(network, "first_conv")
    if stems and all(_fits(f"{stem}.weight", tensors, own) for stem in stems):
        overlay |= {"first_conv": None, "input_size": (shape[0], *config_of(name).input_size[1:])}
    result = SimpleNamespace(missing_keys=[], unexpected_keys=[])
    with (
        torch.random.fork_rng([]),
        patch.object(type(network), "load_state_dict", return_value=result) as load,
    ):
        created(name, shape, outputs, pretrained=True, pretrained_cfg_overlay=overlay)
    return dict(load.call_args.args[0])


def started_from(
    network: nn.Module, tensors: Mapping[str, Tensor], name: str, file: str
) -> nn.Module:
    """Outside the heads, the two must hold the same tensors. A head that fits is loaded too."""
    own = {k: v for k, v in network.state_dict(keep_vars=True).items() if torch.is_tensor(v)}
    layers = set(head_of(network).modules())
    heads = {key for key, one in network.named_modules() if one in layers}
    heads.update(_layers(network, "classifier"))
    fitting = {key: one for key, one in tensors.items() if _fits(key, tensors, own)}
    loaded = {id(own[key]) for key in fitting}  # A tied weight may be saved under one name only.
    known = {*own, *dict(network.named_buffers())}

    def needed(key: str) -> bool:
        return not key.startswith(tuple(f"{head}." for head in heads)) and not _IDLE.search(key)

    absent = [key for key in own if id(own[key]) not in loaded and needed(key)]
    if key := next((key for key in absent if key in tensors), None):
        found, wanted = list(tensors[key].shape), list(own[key].shape)
        raise InputError(f"{key} is {found} in {file}, and {wanted} in {name}. {_REMEDY}")
    if absent:
        raise InputError(f"{file} lacks {some(absent, 3)} of {name}. {_REMEDY}")
    if spare := [key for key in tensors if key not in known and needed(key)]:
        raise InputError(f"{file} has {some(spare, 3)}, unlike {name}. {_REMEDY}")
    network.load_state_dict(fitting, strict=False)
    return network


def head_of(network: nn.Module) -> nn.Module:
    """The classifier that a timm model names, or else the last layer with parameters."""
    if callable(named := getattr(network, "get_classifier", None)):
        head = named()
        return head if isinstance(head, nn.Module) else nn.ModuleList(head)
    layers = reversed(list(network.modules()))
    return next(layer for layer in layers if list(layer.parameters(recurse=False)))


def _fits(key: str, tensors: Mapping[str, Tensor], own: Mapping[str, Tensor]) -> bool:
    return key in tensors and key in own and tensors[key].shape == own[key].shape


def _layers(network: nn.Module, role: str) -> Sequence[str]:
    """The names that a timm model's description gives for `role`."""
    names = getattr(network, "pretrained_cfg", {}).get(role) or ()
    return (names,) if isinstance(names, str) else names
