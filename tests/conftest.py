import os

import pytest
import torch
from hypothesis import settings

import scotopic
from scotopic.models import backbones, dinov2, patch_grid

from helpers import NOISY, QUICK, UNTRIED, arrays, pairs, pictures, write_folders, write_pairs

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


@pytest.fixture(scope="session", autouse=True)
def _no_cache_or_network_of_the_users(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SCOTOPIC_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("HF_HOME", str(tmp_path_factory.mktemp("hub")))
        patch.setenv("HF_HUB_OFFLINE", "1")
        # Collecting the tests may have imported the hub, which reads those two only once.
        patch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
        patch.setattr("huggingface_hub.constants.HF_HUB_CACHE", f"{os.environ['HF_HOME']}/hub")
        yield


@pytest.fixture
def cache_folder(tmp_path_factory, monkeypatch):
    """An empty cache."""
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("SCOTOPIC_CACHE", str(folder))
    return folder


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """A finished run on `arrays()`. Tests must not change it."""
    out = tmp_path_factory.mktemp("trained") / "run"
    return scotopic.train(arrays(), out, **QUICK | NOISY | {"epochs": 4})


@pytest.fixture(scope="session")
def calibrated(tmp_path_factory):
    """A run under the simulated night, beside its data in `photos`. Tests must not change it."""
    root = tmp_path_factory.mktemp("calibrated")
    photos = write_folders(root / "photos", *pictures(80, (16, 16)))
    return scotopic.train(photos, root / "run", **QUICK | UNTRIED | {"epochs": 5})


@pytest.fixture(scope="session")
def restorer(tmp_path_factory):
    """A run that has learnt to restore `pairs`, beside its data in `pairs`."""
    root = tmp_path_factory.mktemp("restorer")
    write_pairs(root / "pairs/train", *pairs(12))
    write_pairs(root / "pairs/test", *pairs(4, seed=1))
    return scotopic.train(root / "pairs", root / "run", epochs=12, patch_size=16, progress=False)


@pytest.fixture
def tiny_dinov2(monkeypatch):
    """A tiny transformer stands in for the download. Gives its weights."""
    name = "timm:test_vit.r160_in1k"
    weights = backbones.backbone(name, (3,), 0).state_dict()

    def pretrained(*_):
        body = backbones.backbone(name, (3,), 0)
        body.load_state_dict(weights)
        return body

    tiny = {model: sizes._replace(timm_name=name) for model, sizes in dinov2.BACKBONES.items()}
    monkeypatch.setattr(dinov2, "BACKBONES", tiny)
    monkeypatch.setattr(dinov2, "pretrained", pretrained)
    for constant, value in {"PATCH": 16, "FEWEST_PATCHES": 2, "MOST_PATCHES": 3}.items():
        monkeypatch.setattr(patch_grid, constant, value)
    return weights
