import numpy as np
import pytest
import torch
import torch.nn.functional as F

import scotopic
from scotopic.methods.registry import METHODS
from scotopic.models.fast import Whitening, fast
from scotopic.runs.checkpoint import read_checkpoint
from scotopic.training.loop import Trainer

from helpers import NOISY, RUNS_ONNX, arrays, assert_identical, exporting, plan, weights_of

if RUNS_ONNX:
    import onnxruntime

FAST = {"model": "fast", "width": 8, "epochs": 2, "device": "cpu"} | NOISY


def train(out, data=None, **options):
    return scotopic.train(data or arrays(mislabelled=True), out, progress=False, **FAST | options)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return train(tmp_path_factory.mktemp("fast") / "run", arrays(), epochs=12)


def test_whitened_patches_are_uncorrelated_and_faint_ones_stay_faint():
    images = torch.randn(300, 2, 14, 14).cumsum(3) / 3
    layer = Whitening((2, 14, 14))
    layer.fit(images)
    patches = F.unfold(images, 2, stride=3).transpose(1, 2).reshape(-1, 8).numpy()
    variances = np.linalg.svd(patches, compute_uv=False) ** 2 / len(patches)
    actual = layer(images)[:, :, ::3, ::3].movedim(1, -1).reshape(-1, 8)
    wanted = np.diag(variances / (variances + 0.1))
    np.testing.assert_allclose(actual.T @ actual / len(actual), wanted, atol=1e-3)


@pytest.mark.parametrize(
    "shape", [(1, 1, 2), (3, 2, 2), (1, 3, 3), (2, 1, 50), (5, 17, 45), (3, 64, 64), (1, 130, 9)]
)
@pytest.mark.parametrize("blank", [False, True])
def test_one_image_of_any_shape_trains_even_if_blank(shape, blank):
    network, image = fast(shape, 3, 8), torch.randn(1, *shape) * (not blank)
    network.whitening.fit(image)
    network(image).logsumexp(1).sum().backward()
    trained = [parameter for parameter in network.parameters() if parameter.requires_grad]
    assert all(parameter.grad.isfinite().all() for parameter in trained)


def test_it_learns_beside_a_constant_channel(tmp_path):
    data = arrays()
    data["x_train"][..., 1] = data["x_test"][..., 1] = 7
    results = train(tmp_path, data, epochs=12).results
    assert results["test"]["as_given"]["value"] > 0.9


def test_the_mirror_image_counts_only_where_training_mirrors(run, tmp_path):
    images = torch.rand(4, 3, 9, 12)
    mirrored, plain = scotopic.load(run), scotopic.load(train(tmp_path, flip=False))
    torch.testing.assert_close(mirrored(images), mirrored(images.flip(3)))
    assert not torch.allclose(plain(images), plain(images.flip(3)), atol=1e-4)


def test_each_image_is_mirrored_in_every_other_epoch():
    workload = plan(arrays(), FAST | {"degrade": False, "shift": 0.0}).workload()

    def epoch(number):
        batches = list(workload.batches(number))
        order = torch.cat([batch.ids for batch in batches]).argsort()
        return torch.cat([batch.views[0] for batch in batches])[order]

    assert torch.equal(epoch(1), epoch(2).flip(3))
    assert torch.equal(epoch(1), epoch(3))


@pytest.mark.parametrize("method", METHODS)
def test_every_method_resumes_to_the_same_weights(tmp_path, monkeypatch, method):
    options = {"method": method, "mix": "poisson"}
    whole, publish = train(tmp_path / "whole", **options), Trainer._publish

    def stop(trainer, folder):
        publish(trainer, folder)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(Trainer, "_publish", stop)
        train(tmp_path / "cut", **options)
    assert len(scotopic.Run(tmp_path / "cut").history) == 1
    assert_identical(weights_of(whole), weights_of(train(tmp_path / "cut", resume=True, **options)))


def test_the_kernels_keep_their_norm_and_the_whitening_is_the_datas(run):
    weights = read_checkpoint(run.folder / "checkpoint.safetensors")["model"]
    assert weights["network.whitening.kernel"].count_nonzero() == 12 * 12
    kernels = [weight for name, weight in weights.items() if "stages" in name and weight.ndim == 4]
    assert [float(weight.square().sum() / len(weight)) for weight in kernels] == pytest.approx(
        [1] * 6, 0.02
    )


def test_only_the_kept_epoch_scores_all_validation_images(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("scotopic.pipeline.workload._QUICK_FOR_FAST", 4)
    counts = [
        [epoch["val"]["images"] for epoch in train(tmp_path / rule, select=rule).history]
        for rule in ("last", "worst")
    ]
    assert counts == [[4, 9], [9, 9]]
    assert caplog.text.count("Until the last epoch, 4 validation images") == 1
    pages = [(tmp_path / rule / "report.html").read_text("utf-8") for rule in ("last", "worst")]
    assert ["scored on 4 of the validation images" in page for page in pages] == [True, False]


def test_a_run_goes_on_at_its_own_width(run, tmp_path):
    options = {"weights": run.folder, "epochs": 1, "ladder": "imagenet", "progress": False}
    later = scotopic.train(arrays(seed=1), tmp_path / "later", **options)
    name = "network.whitening.kernel"
    assert torch.equal(weights_of(later)[name], weights_of(run)[name])
    with pytest.raises(scotopic.InputError, match="has the width 8, and this run 16"):
        scotopic.train(arrays(seed=1), tmp_path / "wider", width=16, **options)
    with pytest.raises(scotopic.InputError, match="has the model fast"):
        scotopic.train(arrays(seed=1), tmp_path / "other", model="small", **options)


@exporting
def test_the_exported_graph_is_the_loaded_model(run, tmp_path):
    scotopic.export(run, tmp_path / "m.onnx")
    images = torch.rand(3, 3, 9, 12)
    actual = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, {"images": images.numpy()})
    np.testing.assert_allclose(actual[0], scotopic.load(run)(images).detach(), atol=1e-4)


@pytest.mark.parametrize(
    ("given", "model"),
    [
        ({}, "fast"),
        ({"lr": 0.1}, "small"),
        ({"momentum": 0.5}, "small"),
        ({"method": "erm"}, "small"),
    ],
)
def test_auto_takes_it_unless_another_optimizer_is_meant(given, model):
    assert plan(arrays(), {"ladder": "cifar"} | given).options.model == model


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"model": "small"}, "--width applies only to --model fast"),
        ({"label_smoothing": 0.1, "loss": "mse"}, "--label-smoothing needs --loss cross-entropy"),
        ({"label_smoothing": 0.1, "method": "critic"}, "--label-smoothing needs"),
    ],
)
def test_an_option_that_would_do_nothing_is_refused(tmp_path, given, message):
    with pytest.raises(scotopic.InputError, match=message):
        train(tmp_path, **given)


def test_smoothing_spreads_that_share_of_the_label():
    loss = plan(arrays(), FAST | {"label_smoothing": 0.3}).workload().loss
    shares = torch.tensor([[0.5, 0.3, 0.2]])
    wanted = -np.dot([0.8, 0.1, 0.1], np.log([0.5, 0.3, 0.2]))
    assert loss(shares.log(), torch.tensor([0])).item() == pytest.approx(wanted)
