"""What can be known of accelerators without one.

The meta device holds no values, so an attempt to read one there raises: in a step, that would be a
wait for the GPU. The mode below adds the rules that meta tensors are lax about.
"""

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import scotopic
from scotopic.data.batch import Batch
from scotopic.devices.device import check_device_for_ranks, choose_device
from scotopic.methods.registry import METHODS

from helpers import Rig, batch, network

MOVES = (torch.ops.aten._to_copy.default, torch.ops.aten.copy_.default)


class Strict(TorchDispatchMode):
    """A mode that rejects mixed devices, as CUDA does, and float64, as MPS does."""

    def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
        result = operation(*arguments, **keywords or {})
        tensors = list(filter(torch.is_tensor, tree_leaves((arguments, keywords, result))))
        assert (
            operation in MOVES or len({tensor.device for tensor in tensors if tensor.ndim}) < 2
        ), operation
        assert not any(tensor.is_meta and tensor.dtype == torch.float64 for tensor in tensors), (
            operation
        )
        return result


@pytest.mark.parametrize("parts", [1, 2])
@pytest.mark.parametrize("method", METHODS)
def test_a_step_stays_on_its_device_and_reads_from_it_once(method, parts, monkeypatch):
    reads, usual = [], torch.Tensor.tolist

    def tolist(tensor):
        if not tensor.is_meta:
            return usual(tensor)
        reads.append(tensor)
        return [0] * len(tensor)

    monkeypatch.setattr(torch.Tensor, "tolist", tolist)
    rig = Rig(method, network(batch_norm=True).float().to("meta"), accumulate=parts, clip=1.0)
    if method == "critic":
        rig.step.method.watch.patience = 0
    images, labels, groups = batch()
    with Strict():
        for _ in range(2):
            rig.step._train(Batch((images.float(),), labels, groups).to("meta"))
    assert len(reads) == 2
    assert all(parameter.grad.is_meta for parameter in rig.model.parameters())


class ByReciprocals(TorchDispatchMode):
    """A mode that divides by a Python number through its reciprocal, as CUDA does."""

    def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
        if operation is torch.ops.aten.div.Tensor and not torch.is_tensor(arguments[1]):
            return arguments[0] * (1 / arguments[1])
        return operation(*arguments, **keywords or {})


def test_a_gpus_division_leaves_the_shot_noise_of_8_bit_images_as_it_is():
    images = torch.arange(256.0).view(1, 1, 16, 16) / 255
    with ByReciprocals():
        there = scotopic.corrupt(images, "shot_noise", 1, seed=0)
    assert torch.equal(there, scotopic.corrupt(images, "shot_noise", 1, seed=0))


def test_a_check_that_waited_for_the_read_still_raises(monkeypatch):
    monkeypatch.setattr(torch.Tensor, "is_cpu", property(lambda _: False))
    rig, (images, labels, groups) = Rig("sharpdro", network(batch_norm=True)), batch()
    before = rig.state()
    with pytest.raises(scotopic.InputError, match="groups from 7 to 9"):
        rig.step(images, labels, groups + 7)
    torch.testing.assert_close(rig.state(), before)


def test_mps_is_taken_only_on_request_and_only_where_it_exists(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert [choose_device(name) for name in ("auto", "mps")] == ["cpu", "mps"]
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    with pytest.raises(scotopic.InputError, match="Apple GPU"):
        choose_device("mps")


@pytest.mark.parametrize(("device", "remedy"), [("cuda:0", "--device cuda"), ("cuda", "node 1")])
def test_ranks_do_not_share_a_gpu(device, remedy, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    launch = {"WORLD_SIZE": 2, "RANK": 1, "LOCAL_RANK": 1, "MASTER_PORT": 1, "MASTER_ADDR": "::1"}
    for name, value in launch.items():
        monkeypatch.setenv(name, str(value))
    with pytest.raises(scotopic.InputError, match=remedy):
        check_device_for_ranks(device)
