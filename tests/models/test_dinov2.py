import pytest
import torch
from safetensors.torch import save_file

import scotopic
from scotopic.models import backbones, dinov2, patch_grid
from scotopic.runs.legacy.migrations import migrated_checkpoint, migrated_options
from scotopic.training.loop import method_for
from scotopic.training.progress import Progress

from helpers import arrays, assert_identical, plan, weights_of

HEAD_STEPS = {"model": "dinov2", "probe": False}
HEAD = {"model": "dinov2", "epochs": 3, "progress": False, "device": "cpu"}


@pytest.mark.parametrize(
    ("size", "seen"), [((9, 9), (98, 98)), ((159, 159), (154, 154)), ((300, 1200), (112, 448))]
)
def test_it_sees_whole_patches_in_the_images_proportions(size, seen):
    assert patch_grid.input_size(*size) == seen


@pytest.mark.parametrize(("longest", "seen"), [(70, (42, 70)), (588, (336, 588)), (8, (14, 14))])
def test_a_network_size_may_lie_outside_the_default_range(longest, seen):
    assert patch_grid.input_size(360, 640, longest) == seen


@pytest.mark.parametrize(
    ("stored", "seen"), [(64, (70, 126)), (224, (126, 224)), (560, (168, 294)), (900, (168, 294))]
)
def test_a_run_of_format_2_keeps_the_size_that_it_had(stored, seen):
    options = {"model": "dinov2", "image_size": "640x360", "network_size": stored}
    assert patch_grid.input_size(360, 640, migrated_options(options, 2).get("network_size")) == seen


def test_a_checkpoint_of_format_2_keeps_its_size_where_half_a_patch_was_rounded(tmp_path):
    options = {"model": "dinov2", "image_size": "640x480", "network_size": 196}
    assert migrated_checkpoint({"options": options}, 2, tmp_path)["workload"] == {
        "network_size": (140, 196)
    }


def test_a_run_continues_from_another_at_a_new_network_size(tiny_dinov2, tmp_path):
    first = scotopic.train(arrays(), tmp_path / "first", **HEAD)
    second = scotopic.train(arrays(), tmp_path / "second", weights=first, network_size=64, **HEAD)
    assert scotopic.load(first).config.network_shape != (3, 48, 64)
    assert scotopic.load(second).config.network_shape == (3, 48, 64)


def test_the_steps_of_a_method_do_not_include_the_probes_epoch(tiny_dinov2):
    options = {"model": "dinov2", "method": "sam", "ascent_start": 0.5, "probe": True, "epochs": 2}
    planned = plan(arrays(), options | {"freeze": False, "flip": False}, progress=False)
    workload = planned.workload()
    assert method_for(planned.options, workload).delay.delayed_steps == workload.steps_per_epoch / 2


def test_the_real_body_takes_a_file_and_its_weights_fit_the_model_that_loads_them(tmp_path):
    body = backbones.backbone(dinov2.BACKBONES["dinov2"].timm_name, (3,), 0)
    save_file(body.state_dict(), tmp_path / "body.safetensors")
    trained = dinov2.published("dinov2", (5, 28, 42), 4, str(tmp_path / "body.safetensors"))
    assert_identical(trained.body.blocks.state_dict(), body.blocks.state_dict())
    loaded, images = dinov2.untrained("dinov2", (5, 28, 42), 4), torch.rand(2, 5, 28, 42)
    loaded.load_state_dict(trained.state_dict())
    assert_identical(loaded.features(images), trained.features(images))


def test_each_image_passes_the_body_once_and_the_head_learns_the_same(
    tiny_dinov2, tmp_path, monkeypatch
):
    passed, features = [], dinov2.FeatureNetwork.features
    monkeypatch.setattr(
        dinov2.FeatureNetwork, "features", lambda net, x: passed.append(len(x)) or features(net, x)
    )
    options = HEAD | {"corruption": "none", "precision": "float32", "calibrate": False}
    cached = scotopic.train(arrays(), tmp_path / "cached", **options)
    assert sum(passed) == 90 + 30
    assert cached.results["options"]["exposure"] == "gain"
    monkeypatch.setattr(
        "scotopic.pipeline.workload.trains_on_cached_features", lambda options: False
    )
    plain = scotopic.train(arrays(), tmp_path / "plain", **options)
    assert weights_of(cached)["network.head.weight"].any()
    torch.testing.assert_close(weights_of(cached), weights_of(plain), rtol=0, atol=1e-4)


def test_a_stopped_run_resumes_without_the_download(tiny_dinov2, tmp_path, monkeypatch):
    whole = scotopic.train(arrays(), tmp_path / "whole", **HEAD)
    with monkeypatch.context() as patch:
        patch.setattr(Progress, "finish_epoch", lambda *_, **__: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            scotopic.train(arrays(), tmp_path / "run", **HEAD)
    monkeypatch.delattr(dinov2, "pretrained")
    resumed = scotopic.train(arrays(), tmp_path / "run", resume=True, progress=False)
    assert_identical(weights_of(resumed), weights_of(whole))
    assert scotopic.load(resumed)(torch.zeros(1, 3, 5, 5)).isfinite().all()


@pytest.mark.parametrize(
    "options", [{"freeze": False}, {"degrade": True}, {"method": "jtt"}, {"method": "sam"}]
)
def test_the_body_changes_only_if_it_is_not_frozen(tiny_dinov2, tmp_path, options):
    run = scotopic.train(
        arrays(), tmp_path, **HEAD | {"epochs": 1, "corruption": "night"} | options
    )
    same = torch.equal(weights_of(run)["network.body.norm.bias"], tiny_dinov2["norm.bias"])
    assert same == options.get("freeze", True)


def test_a_corruption_that_was_named_is_trained_on(tiny_dinov2):
    night, snow = (
        plan(arrays(), HEAD_STEPS | {"corruption": name}, progress=False).options
        for name in ("night", "snow")
    )
    assert (night.degrade, snow.degrade) == (False, True)


def test_a_comparison_can_time_it(tiny_dinov2, tmp_path):
    options = {"epochs": 1, "seeds": [0], "search": 1, "progress": False}
    results = scotopic.compare(
        arrays(), tmp_path, methods=["erm", "auto"], model="dinov2", **options
    )
    assert [len(arm["runs"]) for arm in results["arms"].values()] == [1, 1]


def test_a_failed_download_names_the_model_and_the_remedy(tmp_path):
    with pytest.raises(scotopic.InputError, match=r"download.*dinov2.*--weights.*--model small"):
        scotopic.train(arrays(), tmp_path / "run", **HEAD)
    assert not (tmp_path / "run").exists()
