"""Train one network as the paper does, until its risk is low enough or its epochs run out.

The risk is the mean squared error on the training images.
"""

import math
import time
from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from scotopic.corruptions.streams import Streams, hash_key
from scotopic.devices.device import seeded
from scotopic.diagnosis.capacity import capacity, rademacher_bound
from scotopic.errors import DivergenceError
from scotopic.methods.critic import Critic
from scotopic.methods.erm import ERM
from scotopic.methods.losses import squared_error
from scotopic.models.layout import fastest_layout, set_memory_format
from scotopic.options.checks import Options
from scotopic.reports.regularization_results import Curves
from scotopic.runs.checkpoint import read_checkpoint, write_checkpoint
from scotopic.studies.regularization.networks import (
    DEEP_NETWORKS,
    TWO_LAYER,
    build_network,
    outer_weights,
)
from scotopic.training.optimizers import restore_optimizer
from scotopic.training.step import Step

PAPER_RATE = 0.01

_BATCH, _MOMENTUM = 64, 0.9
_SECONDS_BETWEEN_CHECKPOINTS = 60
_POWER_ITERATIONS = 30

Examples = tuple[Tensor, Tensor]  # Images in 0..1, and one-hot targets.


@dataclass(frozen=True)
class Trial:
    """The settings of one training run in the study."""

    network: str
    width: int
    rate: float  # The learning rate.
    critic: Options | None  # The critic's options, or None to train without a critic.
    seed: int
    epochs: int  # The maximum number of epochs.
    target_risk: float  # Training stops when the risk is at most this.


class TimedCurves(Curves):
    """A trial's training curves, together with the duration of each epoch."""

    seconds: list[float]  # The time of each epoch's training steps, without its evaluation.


class Generalization(TypedDict, total=False):
    """Measures of generalization at the end of training. A trial that diverged has none."""

    risk_gap: float  # The test risk minus the training risk.
    gap: float  # The test error minus the training error.
    test_error: float
    capacity: float  # Only two-layer networks have this and `rademacher`.
    rademacher: float


class TrialResult(Generalization):
    """The result of a trial: its curves, whether it diverged, and how well it generalizes."""

    diverged: bool
    curves: TimedCurves


class StoredTrial(TrialResult):
    """The contents of a trial's JSON file in the study's folder."""

    format: int
    rate: float


def run_trial(
    trial: Trial, train: Examples, test: Examples, checkpoint: Path | None = None
) -> TrialResult:
    """Train the trial's network, and return its training curves and generalization measures.

    Progress is saved to `checkpoint` periodically, and training continues from that file if it
    exists.
    """
    images, targets = train
    with seeded(hash_key(trial.seed, "weights"), "cpu"):
        network = build_network(trial.network, images.shape[1:], trial.width, targets.shape[1])
        method = ERM() if trial.critic is None else Critic(targets.shape[1:], **trial.critic)
    if isinstance(method, Critic):
        # Never stop the paper's method early, so that it has all its epochs in which to recover.
        method.watch.patience = math.inf
    set_memory_format(network.to(images.device), fastest_layout(images.device))
    initial = outer_weights(network)[0].detach().clone()
    optimizer = _build_optimizer(network, trial)
    step = Step(network, optimizer, method, loss=squared_error)
    curves: TimedCurves = {"risk": [], "first": [], "last": [], "seconds": []}
    if checkpoint and checkpoint.exists():
        state = read_checkpoint(checkpoint)
        network.load_state_dict(state["model"])
        restore_optimizer(optimizer, state["optimizer"])
        step.load_state_dict(state["step"])
        curves = state["curves"]
    last_saved, diverged = time.monotonic(), False
    while (
        len(curves["risk"]) < trial.epochs
        and min(curves["risk"], default=math.inf) > trial.target_risk
    ):
        try:
            epoch_values = _train_epoch(step, network, train, trial.seed, len(curves["risk"]))
        except DivergenceError:
            diverged = True
            break
        for name in ("risk", "first", "last", "seconds"):
            curves[name].append(epoch_values[name])
        if checkpoint and time.monotonic() - last_saved > _SECONDS_BETWEEN_CHECKPOINTS:
            state = {
                "curves": curves,
                "model": network.state_dict(),
                "optimizer": optimizer.state_dict(),
                "step": step.state_dict(),
            }
            write_checkpoint(checkpoint, state)
            last_saved = time.monotonic()
    generalization: Generalization = (
        {} if diverged else _measure_generalization(network, initial, trial, train, test)
    )
    return {"diverged": diverged, "curves": curves, **generalization}


def _build_optimizer(network: nn.Module, trial: Trial) -> torch.optim.Optimizer:
    """Build SGD with momentum, including the network's weight penalties if it has any.

    The penalties λ₁‖θ‖₁ and λ₂‖θ‖² are applied through their gradients, so they are not part of the
    reported risk.
    """
    l1, l2 = (
        (0, 0)
        if trial.network == TWO_LAYER
        else (DEEP_NETWORKS[trial.network].l1, DEEP_NETWORKS[trial.network].l2)
    )
    optimizer = torch.optim.SGD(
        network.parameters(), trial.rate, _MOMENTUM, weight_decay=2 * l2, fused=True
    )

    def add_l1(*_: object) -> None:
        for parameter in network.parameters():
            assert parameter.grad is not None
            parameter.grad.add_(parameter.detach().sign(), alpha=l1)

    if l1:
        optimizer.register_step_pre_hook(add_l1)
    return optimizer


def _train_epoch(
    step: Step, network: nn.Module, train: Examples, seed: int, epoch: int
) -> dict[str, float]:
    """Train for one epoch, and return that epoch's value for each of the `TimedCurves`.

    `risk` is the training loss after the epoch, and `seconds` is the time of its steps. `first` and
    `last` are the spectral norms of the first and last layers' gradients in the epoch's final step.
    Raises DivergenceError if the loss is infinite or NaN.
    """
    (images, targets), started = train, time.perf_counter()
    order = Streams.of(torch.arange(len(images)), seed, "train", epoch).shuffled().to(images.device)
    for ids in order.tensor_split(math.ceil(len(order) / _BATCH)):
        loss = step(images[ids], targets[ids])
    loss.item()  # Reading the loss waits for the device, so the time covers all the steps.
    seconds = time.perf_counter() - started
    first, last = (weights.grad for weights in outer_weights(network))
    risk, _ = _risk_and_error(network, train)
    if first is None or last is None or not math.isfinite(risk):
        raise DivergenceError("The risk is infinite or NaN.")
    return {
        "risk": risk,
        "first": spectral_norm(first),
        "last": spectral_norm(last),
        "seconds": seconds,
    }


def spectral_norm(weights: Tensor) -> float:
    """Estimate the largest singular value of `weights` by power iteration.

    The iteration starts from the row with the largest norm. A convolution's weights are treated as
    a matrix with one row for each output channel.
    """
    matrix = weights.flatten(1)
    vector = matrix[matrix.norm(dim=1).argmax()]
    for _ in range(_POWER_ITERATIONS):
        vector = F.normalize(
            F.normalize(matrix @ vector, dim=0, eps=1e-30) @ matrix, dim=0, eps=1e-30
        )
    return float((matrix @ vector).norm())


@torch.no_grad()
def _risk_and_error(network: nn.Module, examples: Examples) -> tuple[float, float]:
    """Return the network's mean squared error and its classification error rate on `examples`."""
    images, targets = examples
    outputs = torch.cat([network(batch) for batch in images.split(512)])
    wrong = outputs.argmax(1) != targets.argmax(1)
    return float(squared_error(outputs, targets).mean()), int(wrong.sum()) / len(wrong)


def _measure_generalization(
    network: nn.Module, initial: Tensor, trial: Trial, train: Examples, test: Examples
) -> Generalization:
    """Measure the gaps between test and training, and a two-layer network's capacity bounds.

    `initial` holds the first layer's weights before training.
    """
    (risk, error), (test_risk, test_error) = (
        _risk_and_error(network, examples) for examples in (train, test)
    )
    measures: Generalization = {
        "risk_gap": test_risk - risk,
        "gap": test_error - error,
        "test_error": test_error,
    }
    if trial.network != TWO_LAYER:
        return measures
    hidden, top = outer_weights(network)
    bound = rademacher_bound(hidden, initial, top, train[0].flatten(1), lipschitz=1)
    return measures | {"capacity": capacity(hidden, initial, top), "rademacher": bound}
