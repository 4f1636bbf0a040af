"""Define the training steps that `training.py` times.

scotopic's steps and the baselines' steps run in separate processes.
"""

import time
from collections.abc import Callable
from contextlib import nullcontext
from multiprocessing.connection import Connection

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode

import scotopic
from scotopic.methods.registry import build_method
from scotopic.models.config import ModelConfig
from scotopic.models.image_model import ImageModel
from scotopic.models.registry import factory_for
from scotopic.options.process import keep_freed_memory
from scotopic.options.train import TrainOptions
from scotopic.training.compiling import Compiled
from scotopic.training.optimizers import build_optimizer

BATCH, SHAPE, CLASSES, GROUPS = 128, (3, 32, 32), 10, 6
PLAIN, PEER, LIMIT = "plain SharpDRO", "pytorch-optimizer's SAM", "the limit for two passes"

_SGD = {"lr": 0.03, "momentum": 0.9, "weight_decay": 5e-4}
_SIDE = 2048

Step = Callable[[Tensor, Tensor, Tensor], object]


def our_step(arm: str, name: str, device: str) -> Step:
    """Build a training step with scotopic.

    `arm` is the name of a method, optionally followed by a precision, `compile` or `option=number`.
    """
    method, *words = arm.split()
    model = ImageModel(ModelConfig(name, list("0123456789"), SHAPE, [0.5] * 3, [0.25] * 3)).to(
        device
    )
    options = {key: float(value) for key, value in (w.split("=") for w in words if "=" in w)}
    run = {"groups": GROUPS, "steps": 1, "outputs": (CLASSES,)}
    return scotopic.Step(
        Compiled(model) if "compile" in words else model,
        build_optimizer(model, TrainOptions(method=method, model=name)),
        build_method(method, options, **run),
        precision=next((word for word in words if "float" in word), "float32"),
    )


def plain_step(model: nn.Module, device: str) -> Step:
    """Build the paper's step in eager PyTorch, with the default memory layout."""
    parameters = list(model.parameters())
    optimizer = torch.optim.SGD(parameters, **_SGD)
    omega = torch.full((GROUPS,), 1 / GROUPS, device=device)

    def step(images: Tensor, labels: Tensor, groups: Tensor) -> None:
        members = F.one_hot(groups, GROUPS).float()
        means = members / members.sum(0).clamp(min=1)
        optimizer.zero_grad()
        losses = F.cross_entropy(model(images), labels, reduction="none")
        losses.mean().backward()
        with torch.no_grad():
            omega.mul_(torch.exp(0.01 * losses @ means)).div_(omega.sum())
            norm = torch.stack([parameter.grad.norm() for parameter in parameters]).norm()
            epsilon = [0.05 * parameter.grad / norm for parameter in parameters]
            for parameter, part in zip(parameters, epsilon, strict=True):
                parameter += part
        (F.cross_entropy(model(images), labels, reduction="none") @ means @ omega).backward()
        with torch.no_grad():
            for parameter, part in zip(parameters, epsilon, strict=True):
                parameter -= part
        optimizer.step()

    return step


def peer_step(model: nn.Module) -> Step:
    from pytorch_optimizer import SAM

    optimizer = SAM(model.parameters(), torch.optim.SGD, rho=0.05, **_SGD)

    def step(images: Tensor, labels: Tensor, _: Tensor) -> None:
        for half in (optimizer.first_step, optimizer.second_step):
            F.cross_entropy(model(images), labels).backward()
            half(zero_grad=True)

    return step


def best_seconds_per_operation(device: str, dtype: torch.dtype) -> Callable[[], float]:
    """Return a function that measures the time per operation of a large matrix product.

    The product is also timed as a 1×1 convolution, which a different library runs, and the faster
    result is used.
    """
    matrix = torch.rand(_SIDE, _SIDE, device=device).to(dtype)
    pixels = matrix.view(8, 16, 16, _SIDE).permute(0, 3, 1, 2)
    ways = (lambda: matrix @ matrix, lambda: F.conv2d(pixels, matrix[..., None, None]))
    return lambda: min(seconds_of(way, device, 1) for way in ways * 3) / (2 * _SIDE**3)


def limit_timer(name: str, device: str) -> Callable[[], float]:
    with FlopCounterMode(display=False) as counter:  # Two images stand for two passes over one.
        factory_for(name)(SHAPE, CLASSES)(torch.rand(2, *SHAPE)).sum().backward()
    best = best_seconds_per_operation(device, torch.float32)
    return lambda: counter.get_total_flops() * BATCH * best()


def seconds_of(work: Callable[[], object], device: str, times: int) -> float:
    wait = (lambda: None) if device == "cpu" else torch.accelerator.synchronize
    wait()
    started = time.perf_counter()
    for _ in range(times):
        work()
    wait()
    return (time.perf_counter() - started) / times


def ratio(slower: list[float], faster: list[float]) -> str:
    rounds = min(len(slower), len(faster))
    low, middle, high = np.percentile(np.divide(slower[:rounds], faster[:rounds]), (25, 50, 75))
    return f"{middle:.2f} ({low:.2f}–{high:.2f})"


def random_batch(size: int, device: str) -> tuple[Tensor, ...]:
    numbers = (torch.randint(count, (size,), device=device) for count in (CLASSES, GROUPS))
    return torch.rand(size, *SHAPE, device=device), *numbers


def timer(arm: str, name: str, device: str) -> Callable[[], float]:
    if arm == LIMIT:
        return limit_timer(name, device)
    if arm in (PLAIN, PEER):
        model = factory_for(name)(SHAPE, CLASSES).to(device)
        step = plain_step(model, device) if arm == PLAIN else peer_step(model)
    else:
        step = our_step(arm, name, device)
    batch = random_batch(BATCH, device)
    step(*batch)
    times = 20 if device != "cpu" else 4 if name == "small" else 1
    return lambda: seconds_of(lambda: step(*batch), device, times)


def serve(pipe: Connection, name: str, device: str, *, ours: bool) -> None:
    """Receive the names of arms, and reply to each with the time of its step.

    scotopic's steps keep freed memory, as `train` does.
    """
    torch.manual_seed(0)
    timers: dict[str, Callable[[], float]] = {}
    with keep_freed_memory() if ours else nullcontext():
        while arm := pipe.recv():
            if arm not in timers:
                timers[arm] = timer(arm, name, device)
            pipe.send(timers[arm]())
