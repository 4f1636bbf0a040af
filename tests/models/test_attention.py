import pytest
import torch

import scotopic
from scotopic.training.probe.attention import fit_query
from scotopic.training.progress import Progress

from helpers import arrays, assert_identical, exporting, weights_of

OPTIONS = {"model": "dinov2", "attention": True, "progress": False, "device": "cpu"}


def scenes(count, generator):
    """Make 50 tokens of noise. Half the features of one mark a subject, and the rest its class."""
    tokens = torch.randn(count, 50, 64, generator=generator)
    labels = torch.arange(count) % 2
    places = torch.randint(50, (count,), generator=generator)
    tokens[torch.arange(count), places, :32] += 2
    tokens[torch.arange(count), places, 32:] += labels[:, None] * 2.0 - 1
    return tokens, labels, places


@pytest.mark.parametrize("seed", range(3))
def test_the_query_finds_a_subject_in_one_patch_of_fresh_images(seed):
    generator = torch.Generator().manual_seed(seed)
    (tokens, labels, _), (fresh, _, places) = scenes(300, generator), scenes(200, generator)
    weights = (fresh @ fit_query(tokens, labels, 2)).softmax(1)
    assert weights[torch.arange(200), places].median() > 0.5


def test_constant_tokens_give_a_finite_query():
    assert fit_query(torch.ones(1, 1, 8), torch.tensor([0]), 2).isfinite().all()


def test_the_query_is_saved_resumed_and_inherited(tiny_dinov2, tmp_path, monkeypatch):
    whole = scotopic.train(arrays(), tmp_path / "whole", **OPTIONS)
    query = weights_of(whole)["network.query"]
    assert query.any()
    assert torch.equal(scotopic.load(whole).network.query, query)
    assert "optimistic" in " ".join(whole.results["notes"])
    with monkeypatch.context() as patch:
        patch.setattr(Progress, "finish_epoch", lambda *_, **__: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            scotopic.train(arrays(), tmp_path / "run", **OPTIONS)
    resumed = scotopic.train(arrays(), tmp_path / "run", resume=True, progress=False)
    assert_identical(weights_of(resumed), weights_of(whole))
    later = scotopic.train(arrays(1), tmp_path / "later", weights=whole, freeze=True, epochs=1)
    assert torch.equal(weights_of(later)["network.query"], query)
    with pytest.raises(scotopic.InputError, match="has --attention on, and this run off"):
        scotopic.train(arrays(1), tmp_path / "without", weights=whole, attention=False, epochs=1)


@exporting
def test_a_fine_tuned_model_with_attention_exports(tiny_dinov2, tmp_path):
    run = scotopic.train(arrays(), tmp_path / "run", freeze=False, epochs=2, flip=False, **OPTIONS)
    assert scotopic.export(run, tmp_path / "model.onnx") < 1e-3


def test_it_needs_dinov2(tmp_path):
    with pytest.raises(scotopic.InputError, match="--attention needs --model dinov2"):
        scotopic.train(arrays(), tmp_path, attention=True)
