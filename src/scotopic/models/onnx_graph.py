"""Run an exported `ImageModel` on arrays, in the units and the class order of the original."""

import numpy as np

from scotopic.data.pixels.arrays import Pixels
from scotopic.models.config import ModelConfig
from scotopic.models.onnx_session import OnnxSession


class ExportedGraph:
    """An exported ONNX graph that is called like the original model, but on NumPy arrays.

    The graph applies the white level itself, and uses the dataset's order of classes. This wrapper
    undoes both, so that inputs have white at 1 and logits follow `config.classes`.
    """

    def __init__(self, session: OnnxSession, config: ModelConfig) -> None:
        self._session, self._white = session, np.float32(config.levels.as_read)
        indices = {name: n for n, name in enumerate(config.given_classes or config.classes)}
        self._order = np.array([indices[name] for name in config.classes])

    def __call__(self, images: Pixels) -> list[Pixels]:
        """Return a list of the logits and, if the model is calibrated, its doubt scores.

        `images` [N, C, H, W] have white at 1.
        """
        logits, *doubts = self._session.run(images * self._white, self._session.outputs)
        return [logits.take(self._order, 1), *doubts]
