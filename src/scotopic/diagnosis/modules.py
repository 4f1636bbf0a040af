"""Prepare a diagnosis of the user's own PyTorch modules and data loader."""

import os
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DataParallel, DistributedDataParallel
from torch.utils.data import DataLoader, Dataset

from scotopic.diagnosis.landscape import Inapplicable
from scotopic.diagnosis.setting import DiagnosedModel, DiagnosisInputs, from_loader
from scotopic.errors import InputError, abbreviated_list
from scotopic.options.checks import Options, validate_options
from scotopic.options.data import ALL
from scotopic.options.train import COMMON_OPTIONS

State = Mapping[str, Tensor]


def setting_for_modules(
    models: Sequence[nn.Module],
    data: Any,
    initial: nn.Module | State | None,
    count: int | None,
    options: Options,
) -> DiagnosisInputs:
    """Check the user's modules and data, sample each group, and return the diagnosis's inputs.

    `models` holds the model and optionally a second one to compare with. `initial` is the first
    model's state before training, and `count` is the number of examples to keep of each group.
    This reseeds torch's global random generator, so the caller should save its state.
    """
    if unsupported := [
        name for name, value in options.items() if name != "seed" and value is not None
    ]:
        raise InputError(
            f"{unsupported[0]} is not an option for a module: it applies only to a run folder. A "
            "module is measured on its current device, with the loader's batches unchanged. Drop "
            "the option."
        )
    seed = validate_options({"seed": options.get("seed")}, COMMON_OPTIONS).get("seed", 0)
    models = [_unwrap(model) for model in models]
    states = [_checked_state(initial, models[0]), None]
    torch.default_generator.manual_seed(seed)  # For a loader that shuffles or augments.
    groups = from_loader(_batches(data), count, seed)
    names, total = ("model", "against"), sum(group.size for group in groups)
    diagnosed_models = [
        DiagnosedModel(name, model, partial(_require_initial, state), total)
        for name, model, state in zip(names, models, states, strict=False)
    ]
    by = () if [group.name for group in groups] == [ALL] else ("group",)
    return DiagnosisInputs(diagnosed_models, groups, seed, {"seed": seed}, by)


def _unwrap(model: nn.Module) -> nn.Module:
    """Return `model` without the wrappers of `torch.compile` and of data parallelism."""
    if isinstance(model, DataParallel | DistributedDataParallel):
        return _unwrap(model.module)
    return _unwrap(inner) if (inner := getattr(model, "_orig_mod", None)) is not None else model


def _batches(data: Any) -> Iterable[Any]:
    """Return `data` as an iterable of batches. It may be a loader, a Dataset or a single batch."""
    if isinstance(data, Dataset) and not isinstance(data, Iterable):
        return DataLoader(data, batch_size=64)
    if isinstance(data, tuple | list) and data and isinstance(data[0], Tensor):
        return [data]
    if not isinstance(data, Iterable) or isinstance(data, str | os.PathLike | Mapping | Tensor):
        raise InputError(
            f"A module needs a loader, and data is {type(data).__name__}. Give batches (inputs, "
            "targets) or (inputs, targets, groups); or for files, give the run's folder."
        )
    return data


def _checked_state(initial: nn.Module | State | None, model: nn.Module) -> State | None:
    """Return the state dict of `initial`, after checking that it is a separate copy for `model`."""
    if initial is None:
        return None
    state = _unwrap(initial).state_dict() if isinstance(initial, nn.Module) else initial
    tensors, parameters = (
        state if isinstance(state, Mapping) else {},
        dict(model.named_parameters()),
    )
    if mismatched := [
        k
        for k, parameter in parameters.items()
        if getattr(tensors.get(k), "shape", 0) != parameter.shape
    ]:
        raise InputError(
            f"initial has no tensors that fit the model's parameters "
            f"{abbreviated_list(mismatched, 3)}. Give a copy of the module, or of "
            "its state_dict, from before training."
        )
    if all(
        tensors[name].data_ptr() == parameter.data_ptr() for name, parameter in parameters.items()
    ):
        raise InputError(
            "initial shares the model's own tensors, so it was trained too. Before training, keep "
            "copy.deepcopy(model)."
        )
    return state


def _require_initial(state: State | None) -> State:
    """Return the initial `state`, or raise `Inapplicable` if the user did not give one."""
    if state is None:
        raise Inapplicable("It needs the weights from before training. Pass them as initial=.")
    return state
