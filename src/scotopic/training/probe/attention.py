"""Fit the query with which `--attention` weights the patch tokens of a frozen backbone.

A small subject covers few patches, so it hardly shows in their mean. The query is trained briefly,
together with a temporary classifier, to put the weight on the patches that tell the classes apart.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from scotopic.data.batch import to_device
from scotopic.data.datasets.dataset import ImageDataset, chunk_size
from scotopic.data.splits.samples import stable_order
from scotopic.devices.precision import autocast_in
from scotopic.models import patch_grid
from scotopic.models.dinov2 import FeatureNetwork
from scotopic.models.image_model import ImageModel
from scotopic.options.train import TrainOptions
from scotopic.status import tracked
from scotopic.training.probe.features import ImageView

_MOST_IMAGES, _MOST_VALUES = 600, 2**28  # The tokens of the sample are held in memory.
_STEPS, _BATCH_SIZE, _RATE, _WEIGHT_DECAY = 120, 32, 2e-3, 0.1


@torch.no_grad()
def fit_attention(
    model: ImageModel, train: ImageDataset, view: ImageView, options: TrainOptions
) -> None:
    """Fit the attention query of `model` in place, on a sample of `train` as `view` shows it."""
    network, shape = model.network, model.config.network_shape
    assert isinstance(network, FeatureNetwork)
    assert network.query is not None
    values_per_image = math.prod(shape[1:]) // patch_grid.PATCH**2 * len(network.query)
    ids = stable_order(train)[: min(_MOST_IMAGES, max(1, _MOST_VALUES // values_per_image))]
    batches = ids.split(chunk_size(max(train.shape, shape, key=math.prod)))
    original_device, was_training = model.mean.device, model.training
    model.to(options.device).eval()
    tokens = []
    for batch in tracked(batches, f"Fitting the attention to {len(ids):,} images"):
        with autocast_in(options.precision, options.device):
            patches = model.patch_tokens(to_device(view.images(batch), options.device))
        tokens.append(patches.bfloat16().cpu())
    model.to(original_device).train(was_training)
    network.query.copy_(fit_query(torch.cat(tokens), train.labels[ids], len(train.classes)))


def fit_query(tokens: Tensor, labels: Tensor, classes: int) -> Tensor:
    """Return a query [F] whose weighted mean of each image's `tokens` [N, T, F] predicts its label.

    The query starts at zero, which gives the plain mean. Training is short on purpose, so that it
    cannot move far from there by memorising the sample.
    """
    std, mean = torch.std_mean(tokens[:50].float(), (0, 1), correction=0)
    std = std.clamp(min=1e-3)
    # The first column is the query, and the others are the temporary classifier.
    weights = torch.zeros(tokens.shape[2], 1 + classes, requires_grad=True)
    bias = torch.zeros(classes, requires_grad=True)
    optimizer = torch.optim.AdamW([weights, bias], _RATE, weight_decay=_WEIGHT_DECAY)
    generator = torch.Generator().manual_seed(0)
    with torch.enable_grad():
        for _ in range(_STEPS):
            rows = torch.randperm(len(tokens), generator=generator)[:_BATCH_SIZE]
            scaled = weights / std[:, None]
            scores = tokens[rows].float() @ scaled - mean @ scaled
            logits = (scores[..., :1].softmax(1) * scores[..., 1:]).sum(1) + bias
            optimizer.zero_grad()
            torch.autograd.backward(F.cross_entropy(logits, labels[rows]))
            optimizer.step()
    return weights[:, 0].detach() / std
