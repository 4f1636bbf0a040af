"""Run a model on arrays: a run's module with torch, or an exported file without it."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from scotopic.data.pixels.arrays import Pixels
from scotopic.models.onnx_graph import ExportedGraph


class Outputs(NamedTuple):
    values: Pixels  # [N, K]. A classifier's are logits.
    doubts: Pixels | None = None  # [N, 2], if the model was calibrated.


class Runner(Protocol):
    def __call__(self, views: Sequence[Pixels]) -> Outputs:
        """Return the mean outputs over the `views` [N, C, H, W] of a batch, with white at 1."""

    def ood_scores(self, images: Pixels) -> Pixels:
        """Return SharpDRO's label-free OOD score [N] of each image."""


class OnnxRunner:
    def __init__(self, graph: ExportedGraph) -> None:
        self._graph = graph

    def __call__(self, views: Sequence[Pixels]) -> Outputs:
        by_output = zip(*map(self._graph, views), strict=True)
        return Outputs(*(sum(others, first) / len(views) for first, *others in by_output))

    def ood_scores(self, images: Pixels) -> Pixels:
        raise NotImplementedError("The OOD score needs gradients, which ONNX lacks.")
