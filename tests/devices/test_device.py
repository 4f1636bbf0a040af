import pytest
import torch

from scotopic import InputError
from scotopic.devices import device
from scotopic.devices.device import choose_device, device_for_corruption

from fake_gpu import pretend_gpus


@pytest.mark.parametrize(
    ("capability", "built", "expected"),
    [
        ((6, 1), ["sm_75", "compute_90"], "cpu"),
        ((7, 0), ["sm_75"], "cpu"),
        ((8, 9), ["sm_75", "sm_80"], "cuda"),
        ((12, 0), ["sm_80", "sm_90"], "cpu"),
        ((12, 0), ["sm_80", "compute_90"], "cuda"),
        ((10, 3), ["sm_100a"], "cpu"),
        ((10, 3), ["sm_100f"], "cuda"),
        ((12, 0), ["compute_100f"], "cpu"),
        ((6, 1), [], "cuda"),
    ],
)
def test_a_gpu_is_chosen_only_if_torch_has_its_kernels(capability, built, expected, monkeypatch):
    pretend_gpus(monkeypatch, [capability], built)
    assert choose_device("auto") == expected


def test_the_reason_for_the_cpu_is_given_once_and_a_named_gpu_is_refused(monkeypatch, caplog):
    pretend_gpus(monkeypatch, [(6, 1)])
    device._log_once.cache_clear()
    assert choose_device("auto") == choose_device("auto") == "cpu"
    (message,) = caplog.messages
    assert all(part in message for part in ("the CPU", "Quadro", "sm_61", "sm_75"))
    for name in ("cuda", "cuda:0"):
        with pytest.raises(InputError, match="sm_61.*--device cpu"):
            choose_device(name)


def test_a_newer_gpu_beside_an_old_one_is_used(monkeypatch):
    pretend_gpus(monkeypatch, [(6, 1), (8, 6)])
    assert choose_device("auto") == choose_device("cuda:1") == "cuda:1"


def test_a_rank_checks_its_own_gpu(monkeypatch):
    pretend_gpus(monkeypatch, [(8, 6), (6, 1)])
    launch = {"WORLD_SIZE": 2, "RANK": 1, "LOCAL_RANK": 1, "MASTER_PORT": 1, "MASTER_ADDR": "::1"}
    for name, value in launch.items():
        monkeypatch.setenv(name, str(value))
    with pytest.raises(InputError, match="cuda:1"):
        choose_device("cuda")


def test_an_unlisted_gpu_is_used_if_it_runs_a_kernel_or_is_of_rocm(monkeypatch):
    pretend_gpus(monkeypatch, [(11, 0)], ["sm_101"])
    with monkeypatch.context() as patch:
        patch.setattr(device, "_runs_a_kernel", lambda index: True)
        assert choose_device("auto") == "cuda"
    pretend_gpus(monkeypatch, [(9, 4)], ["gfx942"])
    monkeypatch.setattr(torch.version, "cuda", None)
    assert choose_device("auto") == "cuda"


def test_images_for_mps_alone_are_corrupted_elsewhere():
    places = [device_for_corruption(torch.device(name)) for name in ("cuda:1", "mps")]
    assert list(map(str, places)) == ["cuda:1", "cpu"]
