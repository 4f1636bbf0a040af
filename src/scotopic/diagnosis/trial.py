"""Check before a diagnosis that the model, the loss and the examples work together."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import torch
from torch import Tensor, nn

from scotopic.devices.memory import is_out_of_memory
from scotopic.diagnosis.case import Case, are_labels, are_logits, are_probabilities, describe_shape
from scotopic.diagnosis.fallback import in_batches_that_fit
from scotopic.diagnosis.landscape import gradient_or_zeros
from scotopic.errors import InputError
from scotopic.methods.losses import cross_entropy

_LOSS_REMEDY = "Give loss=, a function from outputs and targets to one value for each example."


def check_compatible(case: Case) -> None:
    """Run the model, the loss and its gradient on `case`, and raise `InputError` if any fails."""
    in_batches_that_fit(case, partial(_check_compatible, case))


@contextmanager
def _as_input_error(problem: str, remedy: str) -> Iterator[None]:
    """Turn any error but running out of memory into an `InputError` with `problem` and `remedy`."""
    try:
        yield
    except Exception as error:  # The user's own code may raise anything.
        if is_out_of_memory(error):
            raise
        raise InputError(f"{problem} ({type(error).__name__}: {error}). {remedy}") from error


def _check_compatible(case: Case) -> None:
    """Try the model, the loss and the gradient, and raise an `InputError` for the first fault."""
    landscape, targets = case.landscape, case.sample.targets
    batch = case.sample[: min(3, landscape.batch_size or 3)]
    theta = landscape.theta.detach().requires_grad_()
    with _as_input_error(
        f"The model fails on inputs {batch.inputs.dtype} {describe_shape(batch.inputs)}",
        "Give an ordinary (eager, not scripted) module, and inputs that it accepts.",
    ):
        outputs = landscape.outputs(batch.inputs, theta)
    if landscape.loss is cross_entropy:
        _check_classifies(outputs, targets, landscape.model)
    with _as_input_error(
        f"The loss fails on outputs {describe_shape(outputs)} and targets "
        f"{describe_shape(targets)}",
        _LOSS_REMEDY,
    ):
        losses = landscape.loss(outputs, landscape.placed(batch.targets))
        is_per_example = isinstance(losses, Tensor) and losses.shape == (len(batch),)
        unusable = int((~case.losses.isfinite()).sum()) if is_per_example else 0
    if not is_per_example:
        raise InputError(
            f"The loss gives {describe_shape(losses)}, not one value for each example, [N]. "
            'Use reduction="none", and average over any other axes.'
        )
    if not losses.requires_grad:
        raise InputError(
            "The loss has no gradient with respect to the model's parameters. Remove any no_grad, "
            "detach or argmax between them."
        )
    if unusable:
        raise InputError(
            f"The loss is infinite or NaN for {unusable:,} of "
            f"{len(case.sample):,} examples. Check the inputs, and that training did not diverge."
        )
    with _as_input_error(
        "The loss's gradient fails", "Give a model whose backward pass works, with dense gradients."
    ):
        gradient_or_zeros(losses.sum(), theta)


def is_repeatable(case: Case) -> bool:
    """Return whether examples have the same loss alone as in a batch, as several measures need."""
    landscape, trial = case.landscape, case.sample[:4]
    with _as_input_error(
        "The model or the loss fails on a batch of one example",
        "Keep the batch's axis, with flatten(1) in place of squeeze(), and give BatchNorm its "
        "running statistics.",
    ):
        alone = torch.cat(
            [landscape.losses(example, landscape.theta) for example in trial.batches(1)]
        )
        alone = alone.view(len(trial))
    tolerance = 1e-2 * float(case.losses.abs().mean()) + 1e-6  # Wide enough for TF32.
    return torch.allclose(alone, case.losses[: len(trial)], rtol=1e-2, atol=tolerance)


def _check_classifies(outputs: Tensor, targets: Tensor, model: nn.Module) -> None:
    """Raise `InputError` unless `outputs` are logits and `targets` are valid class indices."""
    if not are_logits(outputs) or not are_labels(targets):
        raise InputError(
            "Cross-entropy needs logits [N, classes] and class numbers [N], not "
            f"{describe_shape(outputs)} and {targets.dtype} {describe_shape(targets)}. "
            f"{_LOSS_REMEDY}"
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
