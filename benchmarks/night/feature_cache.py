"""Cache DINOv2's features on disk, so that the runs of a benchmark can share them."""

import hashlib
import sqlite3
from pathlib import Path

import torch
from torch import Tensor

from scotopic.models.dinov2 import FeatureNetwork

_COMPUTED = FeatureNetwork.features


def remember_features(path: Path, *, reuse: bool = True) -> None:
    """Store every feature that this process computes outside training, by weights and image.

    Without `reuse`, stored features are computed again, as a timed run needs.
    """
    table = sqlite3.connect(path, timeout=600)
    table.execute("create table if not exists features (image blob primary key, value blob)")

    def features(network: FeatureNetwork, images: Tensor) -> Tensor:
        weights = network.body.norm.weight
        if weights.requires_grad and torch.is_grad_enabled():
            return _COMPUTED(network, images)
        identifying = [weights] if network.query is None else [weights, network.query]
        prefix = torch.cat(identifying).detach().numpy().tobytes()
        keys = [hashlib.sha256(prefix + image.numpy().tobytes()).digest() for image in images]
        query = "select value from features where image = ?"
        known = [reuse and table.execute(query, [key]).fetchone() for key in keys]
        if new := [index for index, row in enumerate(known) if not row]:
            values = _COMPUTED(network, images[new]).float().numpy()
            rows = [(keys[n], row.tobytes()) for n, row in zip(new, values, strict=True)]
            with table:
                table.executemany("insert or replace into features values (?, ?)", rows)
        found = [bytearray(table.execute(query, [key]).fetchone()[0]) for key in keys]
        return torch.stack([torch.frombuffer(row, dtype=torch.float32) for row in found])

    FeatureNetwork.features = features  # type: ignore[method-assign]
