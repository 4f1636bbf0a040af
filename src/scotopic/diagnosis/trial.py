"""Find out at once, and say plainly, if a model, a loss and some examples do not fit together."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import torch
from torch import Tensor, nn

from scotopic.devices.memory import is_out_of_memory
from scotopic.diagnosis.case import Case, are_labels, are_logits, are_probabilities, form
from scotopic.diagnosis.fallback import in_batches_that_fit
from scotopic.diagnosis.landscape import slope
from scotopic.errors import InputError
from scotopic.methods.losses import cross_entropy

_OWN_LOSS = "Give loss=, a function from outputs and targets to one value for each example."


def check_fit(case: Case) -> None:
    in_batches_that_fit(case, partial(_check_fit, case))


@contextmanager
def _blaming(problem: str, remedy: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The user's own code may raise anything.
        if is_out_of_memory(error):
            raise
        raise InputError(f"{problem} ({type(error).__name__}: {error}). {remedy}") from error


def _check_fit(case: Case) -> None:
    landscape, targets = case.landscape, case.sample.targets
    batch = case.sample[: min(3, landscape.batch_size or 3)]
    theta = landscape.theta.detach().requires_grad_()
    with _blaming(
        f"The model fails on inputs {batch.inputs.dtype} {form(batch.inputs)}",
        "Give an eager module, and inputs that it takes.",
    ):
        outputs = landscape.outputs(batch.inputs, theta)
    if landscape.loss is cross_entropy:
        _check_classifies(outputs, targets, landscape.model)
    with _blaming(
        f"The loss fails on outputs {form(outputs)} and targets {form(targets)}", _OWN_LOSS
    ):
        losses = landscape.loss(outputs, landscape.placed(batch.targets))
        each = isinstance(losses, Tensor) and losses.shape == (len(batch),)
        unusable = int((~case.losses.isfinite()).sum()) if each else 0
    if not each:
        raise InputError(
            f"The loss gives {form(losses)}, not one value for each example, [N]. "
            'Use reduction="none", and average over any other axes.'
        )
    if not losses.requires_grad:
        raise InputError(
            "The loss has no gradient by the model's parameters. Remove any no_grad, detach or "
            "argmax between them."
        )
    if unusable:
        raise InputError(
            f"The loss is infinite or NaN for {unusable:,} of "
            f"{len(case.sample):,} examples. Check the inputs, and that training did not diverge."
        )
    with _blaming(
        "The loss's gradient fails", "Give a model whose backward pass works, with dense gradients."
    ):
        slope(losses.sum(), theta)


def is_steady(case: Case) -> bool:
    """Whether an example alone has the loss that it had in a batch. Several measures need that."""
    landscape, trial = case.landscape, case.sample[:4]
    with _blaming(
        "The model or the loss fails on a batch of one example",
        "Keep the batch's axis, with flatten(1) in place of squeeze(), and give BatchNorm its "
        "running statistics.",
    ):
        alone = torch.cat([landscape.losses(one, landscape.theta) for one in trial.batches(1)])
        alone = alone.view(len(trial))
    rounding = 1e-2 * float(case.losses.abs().mean()) + 1e-6  # Wide enough for TF32.
    return torch.allclose(alone, case.losses[: len(trial)], rtol=1e-2, atol=rounding)


def _check_classifies(outputs: Tensor, targets: Tensor, model: nn.Module) -> None:
    if not are_logits(outputs) or not are_labels(targets):
        raise InputError(
            "Cross-entropy needs logits [N, classes] and class numbers [N], not "
            f"{form(outputs)} and {targets.dtype} {form(targets)}. {_OWN_LOSS}"
        )
    if are_probabilities(outputs, model):
        raise InputError(
            "The model gives probabilities, and cross-entropy needs logits. Remove its last "
            "softmax, or make that a log_softmax."
        )
    if targets.min() < 0 or targets.max() >= outputs.shape[1]:
        raise InputError(
            f"The labels run from {int(targets.min())} to {int(targets.max())}, and the model has "
            f"classes 0 to {outputs.shape[1] - 1}. Number them as in training."
        )
