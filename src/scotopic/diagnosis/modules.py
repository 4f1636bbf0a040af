"""The setting of a diagnosis, from the user's own modules and loader."""

import os
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DataParallel, DistributedDataParallel
from torch.utils.data import DataLoader, Dataset

from scotopic.diagnosis.landscape import Inapplicable
from scotopic.diagnosis.setting import DiagnosedModel, Setting, from_loader
from scotopic.errors import InputError, some
from scotopic.options.checks import Options, all_checked
from scotopic.options.data import ALL
from scotopic.options.train import COMMON_OPTIONS

State = Mapping[str, Tensor]


def of_modules(
    models: Sequence[nn.Module],
    data: Any,
    initial: nn.Module | State | None,
    count: int | None,
    options: Options,
) -> Setting:
    if idle := [name for name, value in options.items() if name != "seed" and value is not None]:
        raise InputError(
            f"{idle[0]} is no option for a module, which is measured where it lies, on the "
            "loader's batches as they are. Drop it."
        )
    seed = all_checked({"seed": options.get("seed")}, COMMON_OPTIONS).get("seed", 0)
    models = [_bare(model) for model in models]
    states = [_checked_state(initial, models[0]), None]
    torch.default_generator.manual_seed(seed)  # For a loader that shuffles or augments.
    groups = from_loader(_batches(data), count, seed)
    names, total = ("model", "against"), sum(group.size for group in groups)
    diagnosed_models = [
        DiagnosedModel(name, model, partial(_known, state), total)
        for name, model, state in zip(names, models, states, strict=False)
    ]
    by = () if [group.name for group in groups] == [ALL] else ("group",)
    return Setting(diagnosed_models, groups, seed, {"seed": seed}, by)


def _bare(model: nn.Module) -> nn.Module:
    """Without the wrappers of `torch.compile` and of several devices."""
    if isinstance(model, DataParallel | DistributedDataParallel):
        return _bare(model.module)
    return _bare(inner) if (inner := getattr(model, "_orig_mod", None)) is not None else model


def _batches(data: Any) -> Iterable[Any]:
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
    if initial is None:
        return None
    state = _bare(initial).state_dict() if isinstance(initial, nn.Module) else initial
    given, own = state if isinstance(state, Mapping) else {}, dict(model.named_parameters())
    if unfit := [k for k, one in own.items() if getattr(given.get(k), "shape", 0) != one.shape]:
        raise InputError(
            f"initial has no tensors that fit {some(unfit, 3)}. Give a copy of the module, or of "
            "its state_dict, from before training."
        )
    if all(given[name].data_ptr() == one.data_ptr() for name, one in own.items()):
        raise InputError(
            "initial shares the model's own tensors, so it was trained too. Before training, keep "
            "copy.deepcopy(model)."
        )
    return state


def _known(state: State | None) -> State:
    if state is None:
        raise Inapplicable("It needs the weights from before training, as initial=.")
    return state
