"""`export --int8`: a classifier in 8 bits, if it keeps its accuracy."""

import logging
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor

from scotopic.corruptions.suite import suite_for
from scotopic.data.datasets.dataset import ImageDataset
from scotopic.data.datasets.layouts import Data
from scotopic.data.splits.samples import sample
from scotopic.errors import InputError
from scotopic.evaluation.evaluated_model import evaluated_saved
from scotopic.evaluation.outputs import degrading, lit_images
from scotopic.exporting.int8 import in_eight_bits
from scotopic.models.config import ModelConfig
from scotopic.models.onnx_model import OnnxModel
from scotopic.models.onnx_network import OnnxNetwork
from scotopic.pipeline.evaluate import fitted_to, source_to_score
from scotopic.pipeline.held_out import held_out
from scotopic.runs.models import SavedModel

log = logging.getLogger(__name__)

Batches = list[tuple[Tensor, Tensor]]  # Images, and their labels.

_CHECKED, _CALIBRATED = 500, 64  # Images.
_MOST_LOST = 0.02


def in_int8(saved: SavedModel[ModelConfig], data: Data | None) -> Callable[[bytes], bytes]:
    val = _validation(saved, data)
    sets = {"as given": _batches(val)}
    calibration = _batches(sample(val, _CALIBRATED, saved.seed))
    if (suite := suite_for(saved.training, val.shape)) and len(lit := lit_images(val)):
        view = degrading(suite, saved.seed)
        sets["in simulated low light"] = _batches(lit, view)
        calibration += _batches(sample(lit, _CALIBRATED, saved.seed), view)

    def accuracies(content: bytes) -> dict[str, float]:
        model = OnnxModel(OnnxNetwork(Path("model.onnx"), content), saved.config)
        hits = {k: [model(x).argmax(1) == y for x, y in one] for k, one in sets.items()}
        return {title: float(torch.cat(one).double().mean()) for title, one in hits.items()}

    def convert(content: bytes) -> bytes:
        before, change = accuracies(content), ""
        inputs = [images * saved.config.levels.as_read for images, _ in calibration]
        for way, graph in in_eight_bits(content, inputs, spared=("exposure.", "calibrator.")):
            after = accuracies(graph)
            change = ", and ".join(
                f"{after[k]:.1%} {k} (before: {one:.1%})" for k, one in before.items()
            )
            if all(before[title] - one <= _MOST_LOST for title, one in after.items()):
                log.info("In 8 bits, %s, %s validation images score %s.", way, len(val), change)
                return graph
        if not change:
            raise InputError("This model has no layer large enough to gain by --int8. Drop it.")
        raise InputError(
            f"In 8 bits the model loses over {100 * _MOST_LOST:g} points: {len(val)} validation "
            f"images score {change}. No file was written. Export it without --int8."
        )

    return convert


def _validation(saved: SavedModel[ModelConfig], data: Data | None) -> ImageDataset:
    evaluated = evaluated_saved(saved)
    if data is None and not (data := evaluated.record.data):
        raise InputError(
            "--int8 is checked on labelled images, and the run names none. Give --data."
        )
    source, evaluated = source_to_score(data, {}, evaluated)
    # Even validation images that the last layer has seen are better to choose on than the test.
    test, val = held_out(source, replace(evaluated, fitted_validation=False), validation=True)
    return sample(
        fitted_to(val or test, evaluated, "validation", source.context), _CHECKED, saved.seed
    )


def _batches(
    split: ImageDataset, view: Callable[[Tensor, Tensor], Tensor] = lambda images, _: images
) -> Batches:
    return [(view(split.images(ids), ids), split.labels[ids]) for ids in split.chunks()]
