"""Time our SharpDRO step beside a plain one, and measure what loading and corrupting cost.

    python benchmarks/step.py

Run it on an idle machine. The two steps take turns, so that a drift in speed affects both.
"""

import statistics
import tempfile
import time
from collections.abc import Callable

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

import scotopic
from scotopic.models import factory_for
from scotopic.models.blueprint import Blueprint
from scotopic.models.classifier import Classifier

MODEL, BATCH, SHAPE, CLASSES, GROUPS = "wrn-28-2", 128, (3, 32, 32), 10, 6
ROUNDS = 12

StepFunction = Callable[[Tensor, Tensor, Tensor], object]


def sgd(model: nn.Module) -> torch.optim.SGD:
    return torch.optim.SGD(model.parameters(), 0.03, momentum=0.9, weight_decay=5e-4)


def our_step() -> StepFunction:
    model = Classifier(Blueprint(MODEL, list("0123456789"), SHAPE, [0.5] * 3, [0.25] * 3))
    return scotopic.Step(model, sgd(model), scotopic.methods.SharpDRO(GROUPS))


def plain_step() -> StepFunction:
    """The paper's step as one would first write it: eager, in the default memory layout."""
    model = factory_for(MODEL)(SHAPE, CLASSES)
    optimizer, parameters = sgd(model), list(model.parameters())
    omega = torch.full((GROUPS,), 1 / GROUPS)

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


def compare_steps() -> None:
    batch = (
        torch.rand(BATCH, *SHAPE),
        torch.randint(CLASSES, (BATCH,)),
        torch.randint(GROUPS, (BATCH,)),
    )
    steps = {"plain": plain_step(), "scotopic": our_step()}
    seconds: dict[str, list[float]] = {name: [] for name in steps}
    for turn in range(-2, ROUNDS):  # The first two warm up.
        for name, step in steps.items():
            started = time.perf_counter()
            step(*batch)
            if turn >= 0:
                seconds[name].append(time.perf_counter() - started)
    print(f"SharpDRO step, {MODEL}, batch {BATCH}, {torch.get_num_threads()} threads:")
    for name, times in seconds.items():
        print(f"  {name:<10}{statistics.median(times):.2f} s")
    ratios = np.divide(seconds["plain"], seconds["scotopic"])
    low, middle, high = np.percentile(ratios, (25, 50, 75))
    print(f"  ratio     {middle:.2f} (quartiles {low:.2f} and {high:.2f}, {ROUNDS} rounds)")


def batching_share(model: str, method: str, corruption: str, steps: int) -> float:
    """The share of a real run's second epoch that went into making batches."""
    pixels = np.random.default_rng(0).integers(0, 256, (steps * BATCH, *SHAPE), np.uint8)
    labels = np.arange(len(pixels)) % CLASSES
    few = pixels[:CLASSES], labels[:CLASSES]
    with tempfile.TemporaryDirectory() as out:
        epoch = scotopic.train(
            {"train": (pixels, labels), "val": few, "test": few},
            out,
            model=model,
            method=method,
            corruption=corruption,
            ladder="imagenet",
            mix="poisson",
            degrade=True,
            epochs=2,
            batch_size=BATCH,
            device="cpu",
            progress=False,
        ).history[-1]
    return epoch["batch_seconds"] / epoch["train_seconds"]


def main() -> None:
    torch.manual_seed(0)
    compare_steps()
    print("Loading and corrupting, as a share of an epoch with --mix poisson --degrade:")
    for model, method, steps in (
        (MODEL, "sharpdro", 3),
        ("small", "sharpdro", 30),
        ("small", "erm", 30),
    ):
        shares = (
            f"{name} {batching_share(model, method, name, steps):.1%}"
            for name in ("shot_noise", "gaussian_noise", "jpeg_compression", "snow")
        )
        print(f"  {model}, {method}: {', '.join(shares)}")


if __name__ == "__main__":
    main()
