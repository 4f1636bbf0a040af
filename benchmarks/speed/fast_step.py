"""Time a training step of `fast` against the processor's limit, and show where the time goes.

    python benchmarks/speed/fast_step.py [bfloat16] [float32] [--width 64]

To imitate a processor without AVX-512, set ONEDNN_MAX_CPU_ISA=AVX2 and ATEN_CPU_CAPABILITY=avx2.
"""

import argparse
from collections import Counter
from collections.abc import Callable

import torch
from torch.profiler import profile
from torch.utils.flop_counter import FlopCounterMode
from training_steps import BATCH, SHAPE, best_seconds_per_operation, random_batch, ratio, seconds_of

import scotopic
from scotopic.methods.erm import ERM
from scotopic.models.config import ModelConfig
from scotopic.models.image_model import ImageModel
from scotopic.options.process import keep_freed_memory
from scotopic.options.train import TrainOptions
from scotopic.training.optimizers import build_optimizer

ROUNDS = 7
PARTS = {
    "conv": "convolutions",
    "batch_norm": "BatchNorm",
    "pool": "pooling",
    "gelu": "GELU",
    "bmm": "Muon's products",
}


def parts_of(step: Callable[[], object]) -> str:
    with profile() as found:
        step()
    times: Counter[str] = Counter()
    for event in found.key_averages():
        part = next((name for key, name in PARTS.items() if key in event.key.lower()), "the rest")
        times[part] += event.self_cpu_time_total
    return ", ".join(f"{name} {time / times.total():.0%}" for name, time in times.most_common())


def measure(precision: str, width: int) -> str:
    model = ImageModel(
        ModelConfig("fast", [*"0123456789"], SHAPE, [0.5] * 3, [0.25] * 3, width=width)
    )
    images, labels, _ = random_batch(BATCH, "cpu")
    with FlopCounterMode(display=False) as counter:
        model(images).sum().backward()
    options = TrainOptions(method="erm", model="fast", optimizer="muon", precision=precision)
    trainer = scotopic.Step(model, build_optimizer(model, options), ERM(), precision=precision)

    def step() -> object:
        return trainer(images, labels)

    step()
    best = best_seconds_per_operation("cpu", getattr(torch, precision))
    rounds = [
        (counter.get_total_flops() * best(), seconds_of(step, "cpu", 3)) for _ in range(ROUNDS)
    ]
    limits, steps = map(list, zip(*rounds, strict=True))
    share = ratio(limits, steps)
    return f"{precision}: {1000 * min(steps):.0f} ms, {share} of the limit; {parts_of(step)}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("precisions", nargs="*", default=["bfloat16", "float32"])
    parser.add_argument("--width", type=int, default=64)
    given = parser.parse_args()
    with keep_freed_memory():
        for precision in given.precisions:
            print(measure(precision, given.width))
