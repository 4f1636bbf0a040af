import pytest
import torch
from hypothesis import settings

import scotopic

from helpers import QUICK, arrays

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """A finished run on `arrays()`. Tests must not change it."""
    out = tmp_path_factory.mktemp("trained") / "run"
    return scotopic.train(arrays(), out, ladder="imagenet", **QUICK | {"epochs": 4})
