"""One network, trained as the paper does: until its risk is low enough, or its epochs are spent."""

import math
import time
from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from scotopic.corruptions.streams import Streams, key_of
from scotopic.devices.device import seeded
from scotopic.diagnosis.capacity import capacity, rademacher_bound
from scotopic.errors import DivergenceError
from scotopic.methods.critic import Critic
from scotopic.methods.erm import ERM
from scotopic.methods.losses import squared_error
from scotopic.models.layout import arrange, fastest_layout
from scotopic.options.checks import Options
from scotopic.reports.regularization_results import Curves
from scotopic.runs.checkpoint import read_checkpoint, write_checkpoint
from scotopic.studies.regularization.networks import DEEP, TWO_LAYER, network_for, outer_weights
from scotopic.training.optimizers import restore_optimizer
from scotopic.training.step import Step

PAPER_RATE = 0.01

_BATCH, _MOMENTUM = 64, 0.9
_SECONDS_BETWEEN_CHECKPOINTS = 60
_POWER_ITERATIONS = 30

Examples = tuple[Tensor, Tensor]  # Images in 0..1, and one-hot targets.


@dataclass(frozen=True)
class Trial:
    network: str
    width: int
    rate: float
    critic: Options | None  # Its options.
    seed: int
    epochs: int
    enough: float  # The risk that ends it.


class TimedCurves(Curves):
    seconds: list[float]  # The time of each epoch's steps alone.


class Generalization(TypedDict, total=False):
    """The figures at the end of training. A trial that diverged has none."""

    risk_gap: float
    gap: float
    test_error: float
    capacity: float  # This and the next are for two-layer networks.
    rademacher: float


class TrialResult(Generalization):
    diverged: bool
    curves: TimedCurves


class StoredTrial(TrialResult):
    """A trial's file in the study's folder."""

    format: int
    rate: float


def run_trial(
    trial: Trial, train: Examples, test: Examples, checkpoint: Path | None = None
) -> TrialResult:
    """Train the trial's network, continuing from `checkpoint` if that file exists."""
    images, targets = train
    with seeded(key_of(trial.seed, "weights"), "cpu"):
        network = network_for(trial.network, images.shape[1:], trial.width, targets.shape[1])
        method = ERM() if trial.critic is None else Critic(targets.shape[1:], **trial.critic)
    if isinstance(method, Critic):  # The paper's method gets all its epochs to recover in.
        method.watch.patience = math.inf
    arrange(network.to(images.device), fastest_layout(images.device))
    initial = outer_weights(network)[0].detach().clone()
    optimizer = _optimizer(network, trial)
    step = Step(network, optimizer, method, loss=squared_error)
    curves: TimedCurves = {"risk": [], "first": [], "last": [], "seconds": []}
    if checkpoint and checkpoint.exists():
        state = read_checkpoint(checkpoint)
        network.load_state_dict(state["model"])
        restore_optimizer(optimizer, state["optimizer"])
        step.load_state_dict(state["step"])
        curves = state["curves"]
    saved, diverged = time.monotonic(), False
    while (
        len(curves["risk"]) < trial.epochs and min(curves["risk"], default=math.inf) > trial.enough
    ):
        try:
            figures = _epoch(step, network, train, trial.seed, len(curves["risk"]))
        except DivergenceError:
            diverged = True
            break
        for name in ("risk", "first", "last", "seconds"):
            curves[name].append(figures[name])
        if checkpoint and time.monotonic() - saved > _SECONDS_BETWEEN_CHECKPOINTS:
            state = {
                "curves": curves,
                "model": network.state_dict(),
                "optimizer": optimizer.state_dict(),
                "step": step.state_dict(),
            }
            write_checkpoint(checkpoint, state)
            saved = time.monotonic()
    ending: Generalization = (
        {} if diverged else _generalization(network, initial, trial, train, test)
    )
    return {"diverged": diverged, "curves": curves, **ending}


def _optimizer(network: nn.Module, trial: Trial) -> torch.optim.Optimizer:
    """The penalties λ₁‖θ‖₁ and λ₂‖θ‖² enter as their gradients, and stay out of the risk."""
    l1, l2 = (
        (0, 0) if trial.network == TWO_LAYER else (DEEP[trial.network].l1, DEEP[trial.network].l2)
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


def _epoch(
    step: Step, network: nn.Module, train: Examples, seed: int, epoch: int
) -> dict[str, float]:
    """The spectral norms are those of the gradient in the epoch's last step."""
    (images, targets), started = train, time.perf_counter()
    order = Streams.of(torch.arange(len(images)), seed, "train", epoch).shuffled().to(images.device)
    for ids in order.tensor_split(math.ceil(len(order) / _BATCH)):
        loss = step(images[ids], targets[ids])
    seconds = (loss.item(), time.perf_counter() - started)[1]  # Reading it waits for the device.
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
    """By power iteration from the longest row. A convolution's kernels are its rows."""
    matrix = weights.flatten(1)
    vector = matrix[matrix.norm(dim=1).argmax()]
    for _ in range(_POWER_ITERATIONS):
        vector = F.normalize(
            F.normalize(matrix @ vector, dim=0, eps=1e-30) @ matrix, dim=0, eps=1e-30
        )
    return float((matrix @ vector).norm())


@torch.no_grad()
def _risk_and_error(network: nn.Module, examples: Examples) -> tuple[float, float]:
    images, targets = examples
    outputs = torch.cat([network(part) for part in images.split(512)])
    wrong = outputs.argmax(1) != targets.argmax(1)
    return float(squared_error(outputs, targets).mean()), int(wrong.sum()) / len(wrong)


def _generalization(
    network: nn.Module, initial: Tensor, trial: Trial, train: Examples, test: Examples
) -> Generalization:
    (risk, error), (test_risk, test_error) = (
        _risk_and_error(network, examples) for examples in (train, test)
    )
    found: Generalization = {
        "risk_gap": test_risk - risk,
        "gap": test_error - error,
        "test_error": test_error,
    }
    if trial.network != TWO_LAYER:
        return found
    hidden, top = outer_weights(network)
    bound = rademacher_bound(hidden, initial, top, train[0].flatten(1), lipschitz=1)
    return found | {"capacity": capacity(hidden, initial, top), "rademacher": bound}
