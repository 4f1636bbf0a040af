"""Train image models that hold up on their worst inputs.

The names exported here are the public interface; all else is private. They are imported on first
use, so that `scotopic --help` does not wait for torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from scotopic import methods
    from scotopic.api.diagnose import diagnose
    from scotopic.api.evaluate import evaluate
    from scotopic.api.export import export
    from scotopic.api.inspect import inspect
    from scotopic.api.noise import estimate_noise
    from scotopic.api.predict import predict
    from scotopic.api.train import train
    from scotopic.corruptions.corrupt import corrupt
    from scotopic.corruptions.sensor_estimate import NoiseEstimate
    from scotopic.corruptions.transform import RandomCorruption
    from scotopic.data.formats.decode import read_image
    from scotopic.errors import InputError, TrainingError
    from scotopic.options.sensor import Sensor
    from scotopic.runs.classifiers import load
    from scotopic.runs.folder import Run
    from scotopic.studies.compare.run import compare
    from scotopic.training.step import Step

__all__ = [
    "InputError",
    "NoiseEstimate",
    "RandomCorruption",
    "Run",
    "Sensor",
    "Step",
    "TrainingError",
    "compare",
    "corrupt",
    "diagnose",
    "estimate_noise",
    "evaluate",
    "export",
    "inspect",
    "load",
    "methods",
    "predict",
    "read_image",
    "train",
]

_HOMES = {
    "InputError": "errors",
    "NoiseEstimate": "corruptions.sensor_estimate",
    "RandomCorruption": "corruptions.transform",
    "Run": "runs.folder",
    "Sensor": "options.sensor",
    "Step": "training.step",
    "TrainingError": "errors",
    "compare": "studies.compare.run",
    "corrupt": "corruptions.corrupt",
    "diagnose": "api.diagnose",
    "estimate_noise": "api.noise",
    "evaluate": "api.evaluate",
    "export": "api.export",
    "inspect": "api.inspect",
    "load": "runs.classifiers",
    "predict": "api.predict",
    "read_image": "data.formats.decode",
    "train": "api.train",
}

if not TYPE_CHECKING:  # A type checker that saw __getattr__ would accept any misspelt name.

    def __getattr__(name: str) -> Any:
        if name == "methods":
            return import_module("scotopic.methods")
        if name in _HOMES:
            return getattr(import_module(f"scotopic.{_HOMES[name]}"), name)
        raise AttributeError(f"module 'scotopic' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
