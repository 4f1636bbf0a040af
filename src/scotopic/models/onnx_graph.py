"""Run an exported `ImageModel` on arrays, in the units and the class order of the original."""

import numpy as np

from scotopic.data.pixels.arrays import Pixels
from scotopic.models.config import ModelConfig
from scotopic.models.onnx_session import OnnxSession


class ExportedGraph:
    """The graph applies the white level itself, and keeps the data's own order of classes."""

    def __init__(self, session: OnnxSession, config: ModelConfig) -> None:
        self._session, self._white = session, np.float32(config.levels.as_read)
        places = {name: n for n, name in enumerate(config.given_classes or config.classes)}
        self._order = np.array([places[name] for name in config.classes])

    def __call__(self, images: Pixels) -> list[Pixels]:
        """Return the logits, and the doubts if there are any, of images with white at 1."""
        logits, *doubts = self._session.run(images * self._white, self._session.outputs)
        return [logits.take(self._order, 1), *doubts]
