"""Time training steps against baselines, whole runs, and training on several processes.

    python benchmarks/speed/training.py [DATA] [--parts steps runs ranks] [--compile]

DATA is the data of the small protocol. Without it, random images of the same shape are used. Use an
idle machine. The variants take turns, so that a drift in speed affects them equally. A GPU is used
if there is one.
"""

import argparse
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from training_steps import BATCH, CLASSES, LIMIT, PEER, PLAIN, SHAPE, ratio, serve

import scotopic
from scotopic.devices.device import fast_precision
from scotopic.methods.registry import METHODS
from scotopic.methods.staged import Staged
from scotopic.models.registry import factory_for

ROUNDS, ROUNDS_FOR_OTHER_METHODS = 12, 3
PROTOCOL = "--model small --schedule cosine --mix poisson --ladder imagenet --epochs 15"


def time_steps(model: str, device: str, compiling: bool) -> None:
    variants = dict.fromkeys((fast_precision(device), "compile" * compiling))
    main = [PLAIN, PEER, LIMIT, "erm", "sharpdro", "sharpdro ascent_share=0.2"]
    main += [f"sharpdro {variant}" for variant in variants if variant not in ("", "float32")]
    others = [
        name
        for name, method in METHODS.items()
        if not (issubclass(method, Staged) or method.balanced)
    ]
    seconds: dict[str, list[float]] = {arm: [] for arm in (*main, *others)}
    context, pipes = multiprocessing.get_context("spawn"), {}
    for ours in (False, True):
        pipes[ours], far = context.Pipe()
        context.Process(
            target=serve, args=(far, model, device), kwargs={"ours": ours}, daemon=True
        ).start()
    for turn in range(ROUNDS):
        for arm in seconds if turn < ROUNDS_FOR_OTHER_METHODS else main:
            pipe = pipes[arm not in (PLAIN, PEER, LIMIT)]
            pipe.send(arm)
            seconds[arm].append(pipe.recv())
    for pipe in pipes.values():
        pipe.send(None)
    print(f"{model}, batch {BATCH}, {device}, {torch.get_num_threads()} threads; with quartiles")
    print("| Step | Milliseconds | Speed, against the plain step | Cost, against our ERM |")
    for arm, own in seconds.items():
        ratios = f"{ratio(seconds[PLAIN], own)} | {ratio(own, seconds['erm'])}"
        print(f"| {arm} | {1000 * np.median(own):.0f} | {ratios} |", flush=True)


def run_training(data: Path, options: str) -> tuple[list[dict], float, float]:
    """Run training, and return its history, the elapsed seconds and the peak memory in GB."""
    with tempfile.TemporaryDirectory() as out, tempfile.TemporaryFile("w+") as log:
        command = [sys.executable, "-m", "scotopic", "train", data, "--out", out]
        started = time.perf_counter()
        child = subprocess.Popen([*command, *options.split()], stdout=log, stderr=log)
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - started
        if status:
            log.seek(0)
            raise SystemExit(log.read())
        unit = 1e9 if sys.platform == "darwin" else 1e9 / 1024
        return scotopic.Run(Path(out)).history, seconds, usage.ru_maxrss / unit


def time_runs(data: Path, device: str) -> None:
    print("| Run | Seconds | Steps | Batching | Validation | Start, test, files | Memory |")
    for precision in dict.fromkeys(("float32", fast_precision(device))):
        options = f"{PROTOCOL} --method sharpdro --precision {precision} --device {device}"
        history, whole, memory = run_training(data, options)
        training, batching, validation = (
            sum(epoch[f"{part}_seconds"] for epoch in history) for part in ("train", "batch", "val")
        )
        parts = training - batching, batching, validation, whole - training - validation
        shares = " | ".join(f"{part / whole:.1%}" for part in parts)
        print(f"| sharpdro, {precision} | {whole:.0f} | {shares} | {memory:.1f} GB |", flush=True)


def time_ranks(model: str, device: str) -> None:
    ranks = {"cpu": 2, "cuda": torch.cuda.device_count()}.get(device, 1)
    if ranks > 1:
        launcher = f"-m torch.distributed.run --standalone --nproc-per-node {ranks}".split()
        command = [sys.executable, *launcher, Path(__file__).with_name("distributed_step.py")]
        subprocess.run(
            [*command, model, device], env=os.environ | {"OMP_NUM_THREADS": "1"}, check=True
        )
    parameters = list(factory_for(model)(SHAPE, CLASSES).parameters())
    size = 4 * sum(map(torch.numel, parameters))
    small = 8 * BATCH + 2 * 4 * BATCH + 4 * (len(parameters) + 1)
    print(f"A pass sums {size:,} bytes of gradients; a SharpDRO step {2 * size + small:,} in all.")


def random_images(path: Path) -> Path:
    rng, arrays = np.random.default_rng(0), {}
    for split, count in {"train": 9900, "val": 1100, "test": 3000}.items():
        arrays[f"x_{split}"] = rng.integers(0, 256, (count, *SHAPE[1:], SHAPE[0]), np.uint8)
        arrays[f"y_{split}"] = np.arange(count) % CLASSES
    np.savez(path, **arrays)
    return path


def main() -> None:
    parts, found = ("steps", "runs", "ranks"), torch.accelerator.current_accelerator(True)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--model", default="wrn-28-2")
    parser.add_argument("--device", default=found.type if found else "cpu")
    parser.add_argument("--compile", action="store_true", help="On a CPU too.")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder, device = Path(name), given.device
        if "steps" in given.parts:
            time_steps(given.model, device, given.compile or device == "cuda")
        if "runs" in given.parts:
            time_runs(given.data or random_images(folder / "all.npz"), device)
        if "ranks" in given.parts:
            time_ranks(given.model, device)


if __name__ == "__main__":
    main()
