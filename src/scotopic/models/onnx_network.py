"""A torch module that runs an ONNX file with onnxruntime on the CPU."""

from pathlib import Path

import torch
from torch import Tensor, nn

from scotopic.models.onnx_session import OnnxSession


class OnnxNetwork(OnnxSession, nn.Module):
    """A module that maps image tensors [N, C, H, W] to the first output of an ONNX graph."""

    def __init__(self, path: Path, content: bytes | None = None, threads: int = 0) -> None:
        nn.Module.__init__(self)
        OnnxSession.__init__(self, path, content, threads)

    def forward(self, images: Tensor) -> Tensor:
        return torch.from_numpy(self.run(images.numpy(), self.outputs[:1])[0])

    def every_output(self, images: Tensor) -> list[Tensor]:
        """Run the graph on `images`, and return all its outputs. `forward` gives only the first."""
        return [torch.from_numpy(output) for output in self.run(images.numpy(), self.outputs)]
