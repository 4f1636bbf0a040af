"""The `Runner` for a run's own module. It has its own file because it imports torch."""

from collections.abc import Sequence

import torch

from scotopic.data.pixels.arrays import Pixels
from scotopic.diagnosis.ood import label_free_scores
from scotopic.inference.runners import Outputs
from scotopic.models.calibrator import assess_views
from scotopic.models.config import ModelConfig
from scotopic.models.image_model import ImageModel
from scotopic.runs.models import SavedModel


class ModuleRunner:
    """A `Runner` that runs a saved model with PyTorch on `device`."""

    def __init__(self, saved: SavedModel[ModelConfig], device: str) -> None:
        self._model, self._device = saved.build(ImageModel).to(device), device

    def __call__(self, views: Sequence[Pixels]) -> Outputs:
        """Run the model on several crops (`views`) of one batch, and average the outputs."""
        with torch.no_grad():
            tensors = [torch.from_numpy(view).to(self._device) for view in views]
            values, doubts = assess_views(self._model, tensors)
        return Outputs(values.numpy(), None if doubts is None else doubts.numpy())

    def ood_scores(self, images: Pixels) -> Pixels:
        """Return SharpDRO's out-of-distribution score [N] of each image, which needs no labels."""
        return label_free_scores(self._model, torch.from_numpy(images)).numpy()
