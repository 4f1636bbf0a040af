"""Record the configs, loss curves and results of a spread of tiny runs, in both tasks.

    python scripts/record_runs.py              # rewrites tests/stored/recorded.json
    python scripts/record_runs.py WHOLE.json   # everything, for a diff on one machine

A change that is only meant to move code must leave WHOLE.json as it was, down to a checksum of the
weights. Processors round differently, so the test's copy holds the configs, the splits, and a few
numbers of each run that are compared within a tolerance.
"""

import hashlib
import json
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.torch import load_file

import scotopic

RECORDED = Path(__file__).parents[1] / "tests/stored/recorded.json"

_SHORT = {"epochs": 2, "batch_size": 16}
_NOISY = _SHORT | {"ladder": "cifar", "model": "small", "exposure": "none", "flip": True}
_PATCHES = {"task": "restore", "epochs": 2, "patch_size": 16}
RUNS: dict[str, tuple[str, dict[str, Any]]] = {
    "auto": ("labels", {"epochs": 2, "model": "fast"}),
    "auto with groups": ("groups", _SHORT | {"model": "small", "exposure": "local", "flip": True}),
    "benchmark": ("labels", _SHORT | {"mix": "poisson", "method": "sharpdro"}),
    "degrading": ("labels", _NOISY | {"method": "rex", "optimizer": "adamw"}),
    "staged": ("labels", _NOISY | {"method": "jtt", "first_epochs": 1}),
    "averaged": ("labels", _NOISY | {"schedule": "convex", "clip": 1.0}),
    "pairs": ("pairs", _PATCHES),
    "noisy targets": ("pairs", _PATCHES | {"noisy_targets": True, "momentum": 0.5}),
    "clean images": ("clean", _PATCHES | {"method": "groupdro", "noisy": False}),
    "noisy images": ("noisy", _PATCHES | {"epoch_patches": 16, "axes": "PTYX"}),
    "critic": ("pairs", _PATCHES | {"method": "critic"}),
}
_OF_THE_MACHINE = ("seconds", "ran_on", "version")


def sets() -> dict[str, Any]:
    random = np.random.default_rng(0)
    labels = np.arange(96) % 3
    images = random.integers(0, 90, (96, 9, 12, 3), dtype=np.uint8)
    for image, label in zip(images, labels, strict=True):
        image[3 * label : 3 * label + 3] += 140
    waves = random.uniform(0, 0.3, (2, 12, 1, 1))
    clean = 128 + 100 * np.sin(waves[0] * np.arange(20)[:, None] + waves[1] * np.arange(27))
    noisy, clean = random.normal(clean, 15).clip(0, 255).astype(np.uint8), clean.astype(np.uint8)
    stacks = random.poisson(np.tile(clean[:, None], (1, 4, 3, 2)) / 9).astype(np.uint8)
    return {
        "labels": (images, labels),
        "groups": (images, labels, np.arange(96) % 2),
        "pairs": (noisy, clean),
        "clean": clean,
        "noisy": {"train": stacks[:3], "val": stacks[3:4], "test": stacks[4:6]},
    }


def whole(name: str, folder: Path, **changes: Any) -> dict[str, Any]:
    """Train and evaluate the run `name`, with any `changes` to its options."""
    kind, options = RUNS[name][0], RUNS[name][1] | changes
    data = sets()[kind]
    run = scotopic.train(
        data, folder / "run", progress=False, device="cpu", precision="float32", **options
    )
    evaluation = scotopic.evaluate(run, data, folder / "evaluation")
    found = {"results": run.results, "history": run.history, "evaluation": evaluation}
    weights = [value.flatten() for value in load_file(run.folder / "model.safetensors").values()]
    checksums = sorted(hashlib.sha256(value.numpy().tobytes()).hexdigest() for value in weights)
    found |= {
        "weights": hashlib.sha256("".join(checksums).encode()).hexdigest(),
        "splits": hashlib.sha256((run.folder / "splits.csv").read_bytes()).hexdigest()[:16],
    }
    return _portable(json.loads(json.dumps(found).replace(json.dumps(str(folder))[1:-1], "")))


def brief(found: dict[str, Any]) -> dict[str, Any]:
    """Reduce a run to what the test compares. Each number keeps six significant digits."""
    history, groups = found["history"], found["results"]["test"]["groups"]
    numbers = {"test_loss": [group["loss"] for group in groups.values()]}
    for key in sorted(history[-1]):
        if key == "train_loss" or key.startswith("critic_"):
            numbers[key] = [epoch[key] for epoch in history]
    numbers["group_weights"] = history[-1].get("group_weights", [])
    return {
        "options": found["results"]["options"],
        "splits": found["splits"],
        "numbers": {key: [float(f"{n:.6g}") for n in values] for key, values in numbers.items()},
    }


def keys_of(value: Any) -> Iterator[str]:
    """At any depth, less those that name a group or a slice."""
    if isinstance(value, dict):
        yield from filter(str.isidentifier, value)
        value = list(value.values())
    for item in value if isinstance(value, list) else ():
        yield from keys_of(item)


def _portable(value: Any) -> Any:
    if isinstance(value, dict):
        return {k: None if k.endswith(_OF_THE_MACHINE) else _portable(v) for k, v in value.items()}
    return list(map(_portable, value)) if isinstance(value, list) else value


def everything() -> dict[str, dict[str, Any]]:
    with tempfile.TemporaryDirectory() as root:
        return {name: whole(name, Path(root, name)) for name in RUNS}


if __name__ == "__main__":
    runs = everything()
    if sys.argv[1:]:
        Path(sys.argv[1]).write_text(json.dumps(runs, indent=1), "utf-8")
    else:
        lines = (f"{json.dumps(name)}: {json.dumps(brief(run))}" for name, run in runs.items())
        RECORDED.write_text("{\n" + ",\n".join(lines) + "\n}\n", "utf-8")
