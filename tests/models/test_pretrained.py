import warnings

import numpy as np
import pytest
import timm
import torch
from torch import nn

import scotopic
from scotopic.models.pretrained import load_matching_weights, pretrained
from scotopic.models.state_dicts import read_state_dict


def loaded(tmp_path, tensors, name="test_resnet", channels=3):
    torch.save(tensors, tmp_path / "w")
    return pretrained(f"timm:{name}", (channels, 96, 96), 2, str(tmp_path / "w")).state_dict()


def without(tensors, part):
    return {key: tensor for key, tensor in tensors.items() if part not in key}


def network():
    return nn.Sequential(nn.Conv2d(1, 2, 1), nn.BatchNorm2d(2), nn.Flatten(), nn.Linear(2, 2))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda state: state | {"4.weight": torch.ones(1)}, "has 4.weight, which .* does not have"),
        (lambda state: without(state, "running_var"), "lacks 1.running_var"),
        (lambda state: without(state, "bias"), "lacks 0.bias, 1.bias of"),
        (lambda state: state | {"0.bias": torch.ones(3)}, r"0.bias is \[3\] in w, and \[2\]"),
    ],
)
def test_tensors_must_match_outside_the_head(spoil, message):
    with pytest.raises(scotopic.InputError, match=message):
        load_matching_weights(network(), spoil(network().state_dict()), "mine", "w")


def test_heads_counters_and_second_names_need_not_match():
    given = without(network().state_dict(), "num_batches_tracked")
    given |= {"3.weight": torch.ones(7, 2), "AuxLogits.fc.weight": torch.ones(1)}
    assert torch.equal(
        load_matching_weights(network(), given, "mine", "w")[0].weight, given["0.weight"]
    )
    tied = nn.Sequential(*[nn.Linear(2, 2)] * 2, nn.Linear(2, 2))
    load_matching_weights(tied, without(tied.state_dict(), "1."), "mine", "w")


def test_timm_does_not_pass_over_a_deeper_models_blocks_or_missing_statistics(tmp_path):
    deeper = timm.create_model("test_resnet", layers=(1, 2, 1, 1)).state_dict()
    with pytest.raises(scotopic.InputError, match=r"has layer2\.1\."):
        loaded(tmp_path, deeper)
    with pytest.raises(scotopic.InputError, match="lacks .*running_mean"):
        loaded(tmp_path, without(without(deeper, "layer2.1."), "running"))


@pytest.mark.parametrize("theirs", [3, 4])
def test_a_file_may_have_the_published_channels_or_the_datas(tmp_path, caplog, theirs):
    given = timm.create_model("test_resnet", in_chans=theirs).state_dict()
    stem = loaded(tmp_path, given, channels=4)["conv1.0.weight"]
    torch.testing.assert_close(stem[:, :theirs], given["conv1.0.weight"] * theirs / 4)
    assert not caplog.text


def test_timm_still_converts_what_it_can(tmp_path):
    smaller = timm.create_model("test_vit", img_size=64).state_dict()
    converted = loaded(tmp_path, smaller, "test_vit")
    assert converted["pos_embed"].shape != smaller["pos_embed"].shape
    assert torch.equal(converted["cls_token"], smaller["cls_token"])


def test_a_fault_in_making_the_network_is_not_blamed_on_the_connection(monkeypatch):
    monkeypatch.setattr("timm.models._builder.load_state_dict_from_hf", lambda *_, **__: {})
    with pytest.raises(scotopic.InputError, match="timm cannot make"):
        pretrained("timm:test_resnet", (3, 96, 96), 1000, None)


def test_a_head_of_several_layers_is_left_behind():
    theirs, ours = (timm.create_model("test_resnet") for _ in range(2))
    theirs.fc = nn.Sequential(nn.Dropout(), nn.Linear(theirs.num_features, 2))
    load_matching_weights(ours, theirs.state_dict(), "ours", "theirs")
    assert torch.equal(ours.conv1[0].weight, theirs.conv1[0].weight)


@pytest.mark.parametrize(
    ("average", "value"),
    [
        ({"state_dict_ema": {"w": torch.ones(1)}}, 1),
        ({"model_ema": {"module.w": torch.ones(1), "n_averaged": torch.ones(())}}, 1),
        ({"model_ema": None}, 0),
        ({"model_ema": {"decay": 0.9, "shadow_params": []}}, 0),
    ],
)
def test_a_checkpoints_moving_average_is_preferred(tmp_path, average, value):
    torch.save({"state_dict": {"w": torch.zeros(1)}} | average, tmp_path / "w")
    assert read_state_dict(str(tmp_path / "w")) == {"w": value}


@pytest.mark.skipif(not hasattr(torch.jit, "script"), reason="this torch has no TorchScript")
def test_other_archives_are_not_called_damaged(tmp_path):
    np.savez(tmp_path / "w.npz", w=np.ones(1))
    with warnings.catch_warnings(action="ignore"):
        torch.jit.save(torch.jit.trace(nn.Linear(1, 1), torch.ones(1)), tmp_path / "w.pt")
    for name, message in (("w.pt", "is TorchScript"), ("w.npz", "not one that torch.save wrote")):
        with pytest.raises(scotopic.InputError, match=message):
            read_state_dict(str(tmp_path / name))
