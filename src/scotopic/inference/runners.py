"""Run a model on arrays: a run's module with torch, or an exported file without it."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from scotopic.data.pixels.arrays import Pixels
from scotopic.models.onnx_graph import ExportedGraph


class Outputs(NamedTuple):
    """A model's outputs for a batch, as arrays."""

    values: Pixels  # [N, K]. A classifier's are logits.
    # [N, 2]: how dark and how unfamiliar each image is, where above 1 is too much. None unless the
    # model was calibrated.
    doubts: Pixels | None = None


class Runner(Protocol):
    """The interface for running a model on NumPy arrays, with PyTorch or ONNX Runtime."""

    def __call__(self, views: Sequence[Pixels]) -> Outputs:
        """Run the model on several crops (`views`) of one batch, and average the outputs.

        Each view is [N, C, H, W], with white at 1.
        """

    def ood_scores(self, images: Pixels) -> Pixels:
        """Return SharpDRO's out-of-distribution score [N] of each image, which needs no labels."""


class OnnxRunner:
    """A `Runner` for an exported ONNX file, which does not need PyTorch."""

    def __init__(self, graph: ExportedGraph) -> None:
        self._graph = graph

    def __call__(self, views: Sequence[Pixels]) -> Outputs:
        """Run the graph on several crops (`views`) of one batch, and average the outputs."""
        by_output = zip(*map(self._graph, views), strict=True)
        return Outputs(*(sum(others, first) / len(views) for first, *others in by_output))

    def ood_scores(self, images: Pixels) -> Pixels:
        """Raise NotImplementedError, because an ONNX graph gives no gradients."""
        raise NotImplementedError("The OOD score needs gradients, which ONNX lacks.")
