"""Quantize an exported classifier to 8 or 4 bits, and check that it keeps its accuracy."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from scotopic.corruptions.suite import suite_for
from scotopic.data.datasets.dataset import ImageDataset
from scotopic.data.datasets.layouts import Data
from scotopic.data.splits.samples import sample
from scotopic.errors import InputError
from scotopic.evaluation.evaluated_model import evaluated_saved
from scotopic.evaluation.outputs import degrading, lit_images
from scotopic.exporting.int4 import four_bit_graphs
from scotopic.exporting.int8 import eight_bit_graphs
from scotopic.models.config import ModelConfig
from scotopic.models.onnx_model import OnnxModel
from scotopic.models.onnx_network import OnnxNetwork
from scotopic.pipeline.evaluate import adapt_split_to_model, source_to_score
from scotopic.pipeline.held_out import held_out
from scotopic.runs.models import SavedModel
from scotopic.status import tracked

log = logging.getLogger(__name__)

Batches = list[tuple[Tensor, Tensor]]  # Images, and their labels.

_CHECKED_IMAGES, _CALIBRATION_IMAGES = 500, 64
_UNQUANTIZED_WEIGHTS = ("exposure.", "calibrator.")


class _Scheme(NamedTuple):
    """A quantization method: its candidate graphs, its tolerance, and its error messages."""

    candidates: Callable[[bytes, Sequence[Tensor], tuple[str, ...]], Iterator[tuple[str, bytes]]]
    allowed_loss: float  # The largest fall in accuracy that is accepted.
    if_unsuitable: str
    if_inaccurate: str


_SCHEMES = {
    8: _Scheme(
        eight_bit_graphs,
        0.02,
        "This model has no layer large enough to gain from --int8. Export it without that flag.",
        "Export it without --int8.",
    ),
    4: _Scheme(
        four_bit_graphs,
        0.04,
        "--int4 is for transformers such as dinov2, and this model is not one. Use --int8.",
        "Use --int8 instead.",
    ),
}


def quantizer(
    saved: SavedModel[ModelConfig], data: Data | None, bits: int
) -> Callable[[bytes], bytes]:
    """Read validation images, and return a function that quantizes this model's ONNX graph.

    `bits` is 8 or 4, and `data` defaults to the run's own. The function takes and returns the bytes
    of an ONNX file. It raises `InputError` if the model does not suit that quantization, or loses
    too much accuracy on those images, either unmodified or darkened.
    """
    scheme, val = _SCHEMES[bits], _validation(saved, data, bits)
    checks = {"as given": _batches(val)}
    calibration = _batches(sample(val, _CALIBRATION_IMAGES, saved.seed))
    if (suite := suite_for(saved.training, val.shape)) and len(lit := lit_images(val)):
        view = degrading(suite, saved.seed)
        checks["in simulated low light"] = _batches(lit, view)
        calibration += _batches(sample(lit, _CALIBRATION_IMAGES, saved.seed), view)

    def accuracies(content: bytes) -> dict[str, float]:
        model = OnnxModel(OnnxNetwork(Path("model.onnx"), content), saved.config)
        return {title: _accuracy(model, batches) for title, batches in checks.items()}

    def quantize(content: bytes) -> bytes:
        before: dict[str, float] = {}
        scores = ""
        inputs = [images * saved.config.levels.as_read for images, _ in calibration]
        for way, graph in scheme.candidates(content, inputs, _UNQUANTIZED_WEIGHTS):
            before, after = before or accuracies(content), accuracies(graph)
            scores = ", and ".join(
                f"{after[title]:.1%} {title} (before: {before[title]:.1%})" for title in checks
            )
            if all(before[title] - after[title] <= scheme.allowed_loss for title in checks):
                message = "In %s bits, %s, %s validation images score %s."
                log.info(message, bits, way, len(val), scores)
                return graph
        if not scores:
            raise InputError(scheme.if_unsuitable)
        raise InputError(
            f"In {bits} bits the model loses over {100 * scheme.allowed_loss:g} points: "
            f"{len(val)} validation images score {scores}. No file was written. "
            f"{scheme.if_inaccurate}"
        )

    return quantize


def _accuracy(model: OnnxModel, batches: Batches) -> float:
    progress = tracked(batches, "Scoring the exported model on validation images")
    correct = [model(images).argmax(1) == labels for images, labels in progress]
    return float(torch.cat(correct).double().mean())


def _validation(saved: SavedModel[ModelConfig], data: Data | None, bits: int) -> ImageDataset:
    """Return a sample of the validation images of `data`, which defaults to the run's own.

    Test images are used if there are no validation images. `bits` only names the flag in an error
    message.
    """
    evaluated = evaluated_saved(saved)
    if data is None and not (data := evaluated.record.data):
        raise InputError(
            f"--int{bits} is checked on labelled images, but this run does not record where its "
            "data is. Give --data."
        )
    source, evaluated = source_to_score(data, {}, evaluated)
    # Even validation images that the last layer has seen are better to choose on than the test.
    test, val = held_out(source, replace(evaluated, fitted_validation=False), validation=True)
    return sample(
        adapt_split_to_model(val or test, evaluated, "validation", source.context),
        _CHECKED_IMAGES,
        saved.seed,
    )


def _batches(
    split: ImageDataset, view: Callable[[Tensor, Tensor], Tensor] = lambda images, _: images
) -> Batches:
    """Load `split` as batches of images and labels, transformed by `view(images, ids)`."""
    return [(view(split.images(ids), ids), split.labels[ids]) for ids in split.chunks()]
