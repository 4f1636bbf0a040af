"""The inputs of a diagnosis: its models, and the examples that are sampled from each group."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from scotopic.corruptions.streams import hash_key
from scotopic.data.names import sorted_names
from scotopic.diagnosis.case import describe_shape
from scotopic.diagnosis.landscape import Sample
from scotopic.errors import InputError
from scotopic.methods.losses import Loss, cross_entropy
from scotopic.options.checks import Options
from scotopic.options.data import ALL

_MOST_IMAGES, _LEAST_IMAGES, _MOST_VALUES = 512, 64, 2**21
_BATCH_FORMAT = (
    "Each batch must be (inputs, targets) or (inputs, targets, groups), all of one length."
)


@dataclass(frozen=True)
class DiagnosedModel:
    """A model to diagnose, with what the measures need to know about its training."""

    name: str
    model: nn.Module
    # Returns the state dict from before training, or raises `Inapplicable` if that is unknown.
    initial: Callable[[], Mapping[str, Tensor]]
    training_examples: int
    # Maps the model's logits [N, classes] and their inputs to the logits that `predict` uses.
    # None if the model has no separate calibration.
    calibrate: Callable[[Tensor, Tensor], Tensor] | None = None


@dataclass(frozen=True)
class Group:
    """A named group of examples, with the sample of it that is measured."""

    name: str
    size: int  # Before sampling.
    sample: Sample
    examples: Sequence[str | int]  # The files, or the places in the loader's order.


@dataclass(frozen=True)
class DiagnosisInputs:
    """Everything that a diagnosis measures: the models, the groups and the default loss."""

    diagnosed_models: Sequence[DiagnosedModel]
    # This is iterated only once, since all groups together may not fit in memory.
    groups: Iterable[Group]
    seed: int
    options: Options
    by: Sequence[str]  # The columns that make the groups; none for simulated ones.
    classes: Sequence[str] = ()
    notes: list[str] = field(default_factory=list)
    loss: Loss = cross_entropy  # Unless the user gives another.


def default_count(shape: Sequence[int]) -> int:
    """Return the default number of examples to sample from a group, for inputs of `shape`."""
    return max(_LEAST_IMAGES, min(_MOST_IMAGES, _MOST_VALUES // math.prod(shape)))


def random_order(count: int, seed: int) -> Tensor:
    """Return a random permutation of `count` indices, drawn from `seed`."""
    return torch.randperm(count, generator=_generator(seed))


def from_loader(loader: Iterable[Any], count: int | None, seed: int) -> list[Group]:
    """Read `loader` once, and return its groups with up to `count` random examples of each.

    Each example draws a random key and the lowest keys are kept, so the sample is uniform however
    the loader orders its examples.
    """
    generator, seen = _generator(seed), Counter[str]()
    kept: dict[str, list[tuple[float, int, Tensor, Tensor]]] = {}
    shapes = None
    for batch in loader:
        inputs, targets, names = _unpacked(batch)
        shapes = shapes or (describe_shape(inputs), describe_shape(targets))
        if shapes != (describe_shape(inputs), describe_shape(targets)):
            raise InputError(
                f"The loader gives inputs and targets {' and '.join(shapes)}, and then "
                f"{describe_shape(inputs)} and {describe_shape(targets)}. Crop or resize them to "
                "one size."
            )
        count = count or default_count(inputs.shape[1:])
        keys = torch.rand(len(names), generator=generator, dtype=torch.float64).tolist()
        for name, key, example, target in zip(names, keys, inputs, targets, strict=True):
            rows = kept.setdefault(name, [])
            # Copies, since a view would keep its whole batch, which the loader may also refill.
            rows.append((key, seen.total(), example.clone(), target.clone()))
            seen[name] += 1
            if len(rows) > 2 * count:
                kept[name] = sorted(rows)[:count]
    if not kept:
        raise InputError("The loader is empty. If it is an iterator, it may have been used up.")
    groups = []
    for name in sorted_names(kept):
        _, positions, chosen, chosen_targets = zip(*sorted(kept[name])[:count], strict=True)
        sample = Sample(torch.stack(chosen), torch.stack(chosen_targets))
        groups.append(Group(name, seen[name], sample, list(positions)))
    return groups


def _unpacked(batch: Any) -> tuple[Tensor, Tensor, list[str]]:
    """Validate one batch of a user's loader, and return its inputs, targets and group names."""
    if not isinstance(batch, tuple | list) or len(batch) not in (2, 3):
        description = (
            f"{len(batch)} items" if isinstance(batch, tuple | list) else describe_shape(batch)
        )
        raise InputError(f"The loader gives {description}. {_BATCH_FORMAT}")
    inputs, targets, *rest = batch
    if not all(isinstance(part, Tensor) and part.ndim for part in (inputs, targets)):
        raise InputError(
            f"The loader gives {describe_shape(inputs)} and {describe_shape(targets)}, "
            f"not tensors with a row for each example. {_BATCH_FORMAT} Put a Dataset in a "
            "DataLoader."
        )
    names = rest[0] if rest else [ALL] * len(inputs)
    names = names.tolist() if hasattr(names, "tolist") else names
    if not isinstance(names, tuple | list) or not all(isinstance(n, int | str) for n in names):
        raise InputError(f"Each example's group must be a whole number or a name. {_BATCH_FORMAT}")
    if not len(inputs) == len(targets) == len(names):
        lengths = ", ".join(str(len(part)) for part in batch)
        raise InputError(f"The loader gives a batch of lengths {lengths}. {_BATCH_FORMAT}")
    if targets.dtype in (torch.int8, torch.int16, torch.int32):  # Cross-entropy refuses these.
        targets = targets.long()
    return inputs.detach().cpu(), targets.detach().cpu(), [str(name) for name in names]


def _generator(seed: int) -> torch.Generator:
    return torch.Generator().manual_seed(hash_key(seed, "diagnose", "sample"))
