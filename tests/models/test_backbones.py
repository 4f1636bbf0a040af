import pytest
import timm
import torch
from safetensors.torch import save_file

import scotopic
from scotopic.models import backbones
from scotopic.planning.recipes import resolve
from scotopic.tasks.classify.outline import RECIPE

from helpers import QUICK, Payload, assert_identical, pictures, weights_of

NAME = "test_resnet"  # One of timm's own, of half a million parameters.
OPTIONS = QUICK | {"model": f"timm:{NAME}", "epochs": 1, "corruption": "none", "method": "erm"}


@pytest.fixture(scope="module")
def published():
    return timm.create_model(NAME).state_dict()


@pytest.fixture
def hub(monkeypatch, published):
    """Replace the model hub with a fake, and return the list of names requested from it."""
    requested = []

    def download(name, *_, **__):
        requested.append(name)
        return dict(published)

    monkeypatch.setattr("timm.models._builder.load_state_dict_from_hf", download)
    return requested


def backbone_of(weights):
    state = {name.removeprefix("network."): tensor for name, tensor in weights.items()}
    return {name: tensor for name, tensor in state.items() if not name.startswith("fc.")}


@pytest.mark.parametrize("channels", [1, 3])
def test_a_frozen_backbone_stays_as_published_and_needs_no_hub_again(
    tmp_path, hub, published, channels
):
    data = pictures(4, channels=channels)
    run = scotopic.train(data, tmp_path, freeze=True, calibrate=False, **OPTIONS)
    assert_identical(backbone_of(weights_of(run)), backbone_of(published))
    scotopic.train(data, tmp_path, resume=True, progress=False)
    model, config = scotopic.load(run), timm.models.get_pretrained_cfg(NAME)
    assert hub == [config.hf_hub_id]
    seen = []
    model.network.register_forward_pre_hook(lambda _, inputs: seen.extend(inputs))
    model(torch.ones(1, channels, 9, 12))
    white = (1 - torch.tensor(config.mean)) / torch.tensor(config.std)
    torch.testing.assert_close(seen[0], white[:, None, None].expand(1, 3, 83, 111))


def test_unfrozen_it_learns_throughout_and_takes_five_channels(tmp_path, hub, published):
    weights = weights_of(scotopic.train(pictures(4, channels=5), tmp_path, axes="YXC", **OPTIONS))
    assert weights["network.conv1.0.weight"].shape[1] == 5
    assert not torch.equal(weights["network.bn1.weight"], published["bn1.weight"])


def test_a_failed_download_names_the_alternatives_and_leaves_no_folder(
    tmp_path, monkeypatch, caplog
):
    def offline(*_, **__):
        raise ConnectionError

    monkeypatch.setattr("timm.models._builder.load_state_dict_from_hf", offline)
    with pytest.raises(scotopic.InputError, match="Cannot download.*--weights.*--model small"):
        scotopic.train(pictures(4, (65, 65)), tmp_path / "run", method="erm")
    assert "The model is timm:resnet18, chosen for images of 65×65" in caplog.text
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    "save", [save_file, lambda tensors, path: torch.save({"model": tensors}, path)]
)
def test_weights_may_come_from_a_file_with_any_head(tmp_path, save):
    theirs = dict(timm.create_model(NAME, num_classes=7).state_dict())
    save(theirs, tmp_path / "w")
    run = scotopic.train(
        pictures(4),
        tmp_path / "run",
        weights=tmp_path / "w",
        freeze=True,
        calibrate=False,
        **OPTIONS,
    )
    assert_identical(backbone_of(weights_of(run)), backbone_of(theirs))


def test_weights_of_another_model_or_with_code_are_refused(tmp_path, published):
    torch.save({k: v for k, v in published.items() if "layer2" not in k}, tmp_path / "part")
    torch.save({"conv1.0.weight": Payload(tmp_path / "ran")}, tmp_path / "code")
    for name, message in (
        ("part", "lacks layer2"),
        ("code", "could run code"),
        ("no", "Cannot read"),
    ):
        with pytest.raises(scotopic.InputError, match=message):
            scotopic.train(pictures(4), tmp_path / "run", weights=tmp_path / name, **OPTIONS)
    assert not (tmp_path / "ran").exists()


def test_fine_tuning_has_its_own_recipe():
    def recipe(**given):
        options = resolve(RECIPE, {"model": f"timm:{NAME}"} | given)
        return options.optimizer, options.lr, options.epochs

    assert recipe() == ("adamw", 1e-3, 10)
    assert recipe(model="timm:test_vit") == ("adamw", 5e-5, 10)
    assert recipe(freeze=True) == ("adamw", 3e-3, 10)
    assert recipe(momentum=0.5) == ("sgd", 0.02, 10)
    assert recipe(weights="none") == ("sgd", 0.03, 30)


def test_a_network_of_fixed_size_gets_that_size():
    assert backbones.input_size("timm:test_vit", 3, 32, 48) == (160, 160)
    assert backbones.input_size(f"timm:{NAME}", 3, 168, 224) == (168, 224)


@pytest.fixture
def patches(monkeypatch):
    """Make timm's networks take only multiples of a side."""

    def of(side):
        monkeypatch.setattr(
            backbones, "create_timm_model", lambda *_: torch.nn.PixelUnshuffle(side)
        )
        backbones.input_size.cache_clear()

    yield of
    backbones.input_size.cache_clear()


@pytest.mark.parametrize(("side", "size"), [(32, (128, 160)), (80, (160, 160))])
def test_a_network_that_fails_at_a_size_gets_one_that_works(patches, caplog, side, size):
    patches(side)
    assert backbones.input_size(f"timm:{NAME}", 3, 100, 150) == size
    assert "does not take 150×100 pixels" in caplog.text


def test_a_network_that_fails_at_every_size_leaves_no_folder(patches, tmp_path):
    patches(7)
    with pytest.raises(scotopic.InputError, match="fails on 3-channel images.*another model"):
        scotopic.train(pictures(4), tmp_path / "run", weights="none", **OPTIONS)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("name", "current"),
    [
        ("xception", "legacy_xception.tf_in1k"),
        ("xception.tf_in1k", "legacy_xception.tf_in1k"),
        ("tf_efficientnet_b0_ns", "tf_efficientnet_b0.ns_jft_in1k"),
    ],
)
def test_a_deprecated_name_is_the_current_model(name, current):
    assert backbones.full_name(f"timm:{name}") == f"timm:{current}"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "timm:resnt18"}, "Did you mean resnet18"),
        ({"model": "timm:resnet18.nope"}, "no such model"),
        ({"model": "timm:hf-hub:someone/resnet18"}, "no such model"),
        ({"model": "small", "freeze": True}, "--freeze does not apply to --model small"),
        ({"model": "timm:resnet18", "freeze": True, "weights": "none"}, "random weights"),
    ],
)
def test_bad_models_are_refused_before_the_data_is_read(tmp_path, options, message):
    with pytest.raises(scotopic.InputError, match=message):
        scotopic.train("missing", tmp_path, **options)
