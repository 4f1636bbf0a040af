"""Start a network from trained weights: timm's published ones, or those in a file."""

import re
import traceback
from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor, nn

from scotopic.errors import DownloadError, InputError, abbreviated_list
from scotopic.models.backbones import backbone, config_of, create_timm_model
from scotopic.models.state_dicts import read_state_dict

_DOWNLOADERS = ("huggingface_hub", "torch.hub")
_OPTIONAL_KEYS = re.compile(r"(^|\.)(aux[^.]*\.|num_batches_tracked$)", re.IGNORECASE)
_REMEDY = "Give weights that were saved from exactly this architecture."


def pretrained(name: str, shape: Sequence[int], outputs: int, file: str | None) -> nn.Module:
    """Build the timm network `name` with its published weights, or with those in `file`.

    timm adapts the first layer to the channels of `shape`, and the last layer to `outputs`.
    """
    if file is None:
        remedy = (
            "give the file as --weights; or train from scratch with --weights none, "
            "or with --model small"
        )
        return download_pretrained(name, shape, outputs, remedy)
    tensors, network = read_state_dict(file), backbone(name, shape, outputs)
    try:
        tensors = _convert_state_dict(tensors, network, name, shape, outputs)
    except Exception:  # Each architecture's converter has errors of its own.
        raise InputError(f"The tensors in {file} do not fit {name}. {_REMEDY}") from None
    return load_matching_weights(network, tensors, name, file)


def download_pretrained(name: str, shape: Sequence[int], outputs: int, remedy: str) -> nn.Module:
    """Build the timm network `name` with its published weights, downloading them if necessary.

    `remedy` completes the advice in the error message if the download fails.
    """
    config = config_of(name)
    if not (config and config.has_weights):
        raise InputError(
            f"{name} has no published weights. Give a file as --weights, or --weights none."
        )
    try:
        return create_timm_model(name, shape, outputs, pretrained=True)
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
    """Return whether `error` is an OSError, or was raised inside a download library.

    The traceback is inspected because the hub client's many error types differ between versions.
    """
    modules = (
        frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_tb(error.__traceback__)
    )
    return isinstance(error, OSError) or any(module.startswith(_DOWNLOADERS) for module in modules)


def _convert_state_dict(
    tensors: dict[str, Tensor], network: nn.Module, name: str, shape: Sequence[int], outputs: int
) -> dict[str, Tensor]:
    """Convert `tensors` as timm would on loading them into `network`, and return the result.

    The keys get timm's names, the first layer is adapted to the channels of `shape`, and the head
    is dropped. timm offers this conversion only within a load that ignores missing and unexpected
    tensors, so that load is intercepted.
    """
    from unittest.mock import patch

    # With an impossible count of classes, timm drops the file's head whatever its size.
    overlay: dict[str, Any] = {"state_dict": tensors, "num_classes": -1}
    network_state, stems = network.state_dict(), _layer_names(network, "first_conv")
    if stems and all(_fits(f"{stem}.weight", tensors, network_state) for stem in stems):
        overlay |= {"first_conv": None, "input_size": (shape[0], *config_of(name).input_size[1:])}
    result = SimpleNamespace(missing_keys=[], unexpected_keys=[])
    with (
        torch.random.fork_rng([]),
        patch.object(type(network), "load_state_dict", return_value=result) as load,
    ):
        create_timm_model(name, shape, outputs, pretrained=True, pretrained_cfg_overlay=overlay)
    return dict(load.call_args.args[0])


def load_matching_weights(
    network: nn.Module, tensors: Mapping[str, Tensor], name: str, file: str
) -> nn.Module:
    """Load `tensors` into `network`, and return it.

    Apart from the classifier heads, the two must have the same tensors, or InputError is raised. A
    head is loaded too if its shape matches. `name` and `file` are for the error messages.
    """
    network_state = {
        k: v for k, v in network.state_dict(keep_vars=True).items() if torch.is_tensor(v)
    }
    layers = set(head_of(network).modules())
    heads = {key for key, module in network.named_modules() if module in layers}
    heads.update(_layer_names(network, "classifier"))
    fitting = {key: tensor for key, tensor in tensors.items() if _fits(key, tensors, network_state)}
    loaded = {
        id(network_state[key]) for key in fitting
    }  # A tied weight may be saved under one name only.
    known = {*network_state, *dict(network.named_buffers())}

    def needed(key: str) -> bool:
        return not key.startswith(
            tuple(f"{head}." for head in heads)
        ) and not _OPTIONAL_KEYS.search(key)

    missing = [key for key in network_state if id(network_state[key]) not in loaded and needed(key)]
    if key := next((key for key in missing if key in tensors), None):
        file_shape, network_shape = list(tensors[key].shape), list(network_state[key].shape)
        raise InputError(
            f"The shape of {key} is {file_shape} in {file}, and {network_shape} in {name}. "
            f"{_REMEDY}"
        )
    if missing:
        raise InputError(f"{file} lacks {abbreviated_list(missing, 3)} of {name}. {_REMEDY}")
    if unexpected := [key for key in tensors if key not in known and needed(key)]:
        raise InputError(
            f"{file} has {abbreviated_list(unexpected, 3)}, which {name} does not have. {_REMEDY}"
        )
    network.load_state_dict(fitting, strict=False)
    return network


def head_of(network: nn.Module) -> nn.Module:
    """Return the network's classifier: the one that timm names, or the last layer with weights."""
    if callable(get_classifier := getattr(network, "get_classifier", None)):
        head = get_classifier()
        return head if isinstance(head, nn.Module) else nn.ModuleList(head)
    layers = reversed(list(network.modules()))
    return next(layer for layer in layers if list(layer.parameters(recurse=False)))


def _fits(key: str, tensors: Mapping[str, Tensor], network_state: Mapping[str, Tensor]) -> bool:
    """Return whether both state dicts have a tensor `key`, of the same shape."""
    return (
        key in tensors and key in network_state and tensors[key].shape == network_state[key].shape
    )


def _layer_names(network: nn.Module, role: str) -> Sequence[str]:
    """Return the layer names in a timm model's config for `role`: `first_conv` or `classifier`."""
    names = getattr(network, "pretrained_cfg", {}).get(role) or ()
    return (names,) if isinstance(names, str) else names
