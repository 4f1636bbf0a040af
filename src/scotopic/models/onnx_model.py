"""An exported `ImageModel`, behind the interface of the original."""

import torch
from torch import Tensor, nn

from scotopic.models.config import ModelConfig
from scotopic.models.onnx_network import OnnxNetwork


class OnnxModel(nn.Module):
    """The graph applies the white level itself, and keeps the data's own order of classes."""

    white: Tensor

    def __init__(self, network: OnnxNetwork, config: ModelConfig) -> None:
        super().__init__()
        self.network, self.config = network, config
        self.register_buffer("white", torch.tensor(float(config.levels.as_read)))
        places = {name: n for n, name in enumerate(config.given_classes or config.classes)}
        self._order = torch.tensor([places[name] for name in config.classes])

    def forward(self, images: Tensor) -> Tensor:
        logits: Tensor = self.network(images * self.white)
        return logits.index_select(1, self._order)

    def assess(self, images: Tensor) -> tuple[Tensor, Tensor]:
        logits, doubts = self.network.every_output(images * self.white)
        return logits.index_select(1, self._order), doubts
