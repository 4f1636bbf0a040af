"""A torch module that runs an exported ONNX model with the interface of `ImageModel`."""

import torch
from torch import Tensor, nn

from scotopic.models.config import ModelConfig
from scotopic.models.onnx_graph import ExportedGraph
from scotopic.models.onnx_network import OnnxNetwork


class OnnxModel(nn.Module):
    """An exported ONNX model that takes and returns tensors, like an `ImageModel`."""

    def __init__(self, network: OnnxNetwork, config: ModelConfig) -> None:
        super().__init__()
        self.network, self.config, self._graph = network, config, ExportedGraph(network, config)
        self.register_buffer("placeholder", torch.empty(0))  # Evaluation asks it for the device.

    def forward(self, images: Tensor) -> Tensor:
        """Return the logits [N, K] of `images` [N, C, H, W], on the CPU and with white at 1."""
        return torch.from_numpy(self._graph(images.numpy())[0])

    def assess(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Return the logits, and scores [N, 2] for "too dark" and "unfamiliar"."""
        logits, doubts = map(torch.from_numpy, self._graph(images.numpy()))
        return logits, doubts
