"""An ONNX file as a module, run by onnxruntime on the CPU."""

from pathlib import Path

import torch
from torch import Tensor, nn

from scotopic.models.onnx_session import OnnxSession


class OnnxNetwork(OnnxSession, nn.Module):
    """Map images [N, C, H, W] to the graph's first output, as tensors."""

    def __init__(self, path: Path, content: bytes | None = None, threads: int = 0) -> None:
        nn.Module.__init__(self)
        OnnxSession.__init__(self, path, content, threads)

    def forward(self, images: Tensor) -> Tensor:
        return torch.from_numpy(self.run(images.numpy(), self.outputs[:1])[0])

    def every_output(self, images: Tensor) -> list[Tensor]:
        return [torch.from_numpy(output) for output in self.run(images.numpy(), self.outputs)]
