"""What a diagnosis is of: its models, and the examples that are drawn from each group."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from scotopic.corruptions.streams import key_of
from scotopic.data.names import in_order
from scotopic.diagnosis.case import form
from scotopic.diagnosis.landscape import Sample
from scotopic.errors import InputError
from scotopic.methods.losses import Loss, cross_entropy
from scotopic.options.checks import Options
from scotopic.options.data import ALL

_MOST_IMAGES, _LEAST_IMAGES, _VALUES = 512, 64, 2**21
_CONTRACT = "Each batch must be (inputs, targets) or (inputs, targets, groups), all of one length."


@dataclass(frozen=True)
class DiagnosedModel:
    name: str
    model: nn.Module
    initial: Callable[[], Mapping[str, Tensor]]  # Its state before training; or `Inapplicable`.
    training_examples: int


@dataclass(frozen=True)
class Group:
    name: str
    size: int  # Before sampling.
    sample: Sample
    examples: Sequence[str | int]  # The files, or the places in the loader's order.


@dataclass(frozen=True)
class Setting:
    diagnosed_models: Sequence[DiagnosedModel]
    groups: Iterable[Group]  # Read once: there may be more than memory holds.
    seed: int
    options: Options
    by: Sequence[str]  # The columns that make the groups; none for simulated ones.
    classes: Sequence[str] = ()
    notes: list[str] = field(default_factory=list)
    loss: Loss = cross_entropy  # Unless the user gives another.


def default_count(shape: Sequence[int]) -> int:
    return max(_LEAST_IMAGES, min(_MOST_IMAGES, _VALUES // math.prod(shape)))


def random_order(count: int, seed: int) -> Tensor:
    return torch.randperm(count, generator=_generator(seed))


def from_loader(loader: Iterable[Any], count: int | None, seed: int) -> list[Group]:
    """One pass, which keeps the examples that draw the lowest random keys: order does not count."""
    generator, seen = _generator(seed), Counter[str]()
    kept: dict[str, list[tuple[float, int, Tensor, Tensor]]] = {}
    shapes = None
    for batch in loader:
        inputs, targets, names = _unpacked(batch)
        shapes = shapes or (form(inputs), form(targets))
        if shapes != (form(inputs), form(targets)):
            raise InputError(
                f"The loader gives inputs and targets {' and '.join(shapes)}, and then "
                f"{form(inputs)} and {form(targets)}. Crop or resize them to one size."
            )
        count = count or default_count(inputs.shape[1:])
        keys = torch.rand(len(names), generator=generator, dtype=torch.float64).tolist()
        for name, key, one, target in zip(names, keys, inputs, targets, strict=True):
            rows = kept.setdefault(name, [])
            # Copies, since a view would keep its whole batch, which the loader may also refill.
            rows.append((key, seen.total(), one.clone(), target.clone()))
            seen[name] += 1
            if len(rows) > 2 * count:
                kept[name] = sorted(rows)[:count]
    if not kept:
        raise InputError("The loader is empty. If it is an iterator, it may have been used up.")
    groups = []
    for name in in_order(kept):
        _, places, chosen, wanted = zip(*sorted(kept[name])[:count], strict=True)
        sample = Sample(torch.stack(chosen), torch.stack(wanted))
        groups.append(Group(name, seen[name], sample, list(places)))
    return groups


def _unpacked(batch: Any) -> tuple[Tensor, Tensor, list[str]]:
    if not isinstance(batch, tuple | list) or len(batch) not in (2, 3):
        found = f"{len(batch)} items" if isinstance(batch, tuple | list) else form(batch)
        raise InputError(f"The loader gives {found}. {_CONTRACT}")
    inputs, targets, *rest = batch
    if not all(isinstance(one, Tensor) and one.ndim for one in (inputs, targets)):
        raise InputError(
            f"The loader gives {form(inputs)} and {form(targets)}, not tensors with a row for "
            f"each example. {_CONTRACT} Put a Dataset in a DataLoader."
        )
    names = rest[0] if rest else [ALL] * len(inputs)
    names = names.tolist() if hasattr(names, "tolist") else names
    if not isinstance(names, tuple | list) or not all(isinstance(n, int | str) for n in names):
        raise InputError(f"The groups must be a whole number or a name an example. {_CONTRACT}")
    if not len(inputs) == len(targets) == len(names):
        lengths = ", ".join(str(len(one)) for one in batch)
        raise InputError(f"The loader gives a batch of lengths {lengths}. {_CONTRACT}")
    if targets.dtype in (torch.int8, torch.int16, torch.int32):  # Cross-entropy refuses these.
        targets = targets.long()
    return inputs.detach().cpu(), targets.detach().cpu(), [str(name) for name in names]


def _generator(seed: int) -> torch.Generator:
    return torch.Generator().manual_seed(key_of(seed, "diagnose", "sample"))
