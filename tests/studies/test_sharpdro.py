import csv
import itertools
from pathlib import Path

import numpy as np
import pytest
import torch

from scotopic import InputError
from scotopic.cli import main
from scotopic.runs.checkpoint import read_checkpoint
from scotopic.runs.folder import CHECKPOINT
from scotopic.studies.sharpdro import METHODS, protocol, published_accuracies, sharpdro_study
from scotopic.training.progress import Progress


@pytest.fixture
def ten_classes(tmp_path):
    images = np.random.default_rng(0).integers(0, 256, (40, 32, 32, 3), dtype=np.uint8)
    np.savez(tmp_path / "data.npz", x=images, y=np.arange(40) % 10)
    return str(tmp_path / "data.npz")


def test_the_papers_rows_stand_beside_ours_where_it_has_them(ten_classes, tmp_path, capsys):
    command = ["study", "sharpdro", "--out", str(tmp_path / "out"), "--cifar10", ten_classes]
    command += ["--epochs", "1", "--seeds", "0", "--methods", "sharpdro"]
    assert main(command) == 2
    assert "needs 1,238 images of each class" in capsys.readouterr().err
    whole = [*command, "--resume", "--scale", "full"]
    command += ["--per-class", "2"]
    command += ["--corruptions", "shot_noise", "jpeg_compression"]
    assert main(command) == 0
    assert capsys.readouterr().out.count("sharpdro, in the paper") == 1
    with (tmp_path / "out/table.csv").open() as file:
        darkest = {row["test"]: row["paper"] for row in csv.DictReader(file) if row["group"] == "5"}
    assert darkest == {"cifar10-shot_noise": "0.833", "cifar10-jpeg_compression": ""}
    assert (main(command), main([*command, "--resume"])) == (2, 0)
    assert main(whole) == 2
    assert "was begun with --per-class 2" in capsys.readouterr().err


def test_an_interrupted_study_resumes_to_the_same_result_after_a_move(
    ten_classes, tmp_path, monkeypatch
):
    options = {"corruptions": ["shot_noise"], "methods": ["erm", "sharpdro"], "seeds": [0]}
    options |= {"per_class": 2, "epochs": 2}
    sharpdro_study({"cifar10": ten_classes}, tmp_path / "whole", **options)
    epochs = itertools.count(1)

    def interrupt_the_second_run(*_, **__):
        if next(epochs) == 3:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Progress, "finish_epoch", interrupt_the_second_run)
        with pytest.raises(KeyboardInterrupt):
            sharpdro_study({"cifar10": ten_classes}, tmp_path / "stopped", **options)
    moved = (tmp_path / "stopped").rename(tmp_path / "moved")
    data = Path(ten_classes).rename(tmp_path / "elsewhere.npz")
    sharpdro_study({"cifar10": data}, moved, resume=True, **options)
    for method in options["methods"]:
        run = f"cifar10-shot_noise/runs/{method}/seed-0"
        whole, resumed = (
            read_checkpoint(folder / run / CHECKPOINT)["model"]
            for folder in (tmp_path / "whole", moved)
        )
        torch.testing.assert_close(resumed, whole, rtol=0, atol=0)


def test_other_data_may_not_pass_for_the_papers(ten_classes, tmp_path, capsys):
    assert main(["study", "sharpdro", "--out", str(tmp_path / "o"), "--cifar100", ten_classes]) == 2
    assert "has 10 classes, not 100" in capsys.readouterr().err


def test_tiny_imagenet_is_reported_under_its_own_name(tmp_path, capsys):
    images = np.random.default_rng(0).integers(0, 256, (90, 64, 64, 3), dtype=np.uint8)
    np.savez(data := tmp_path / "data.npz", x=images, y=np.arange(90) % 30)
    command = ["study", "sharpdro", "--out", str(tmp_path / "out"), "--tiny-imagenet", str(data)]
    command += ["--scale", "fast", "--epochs", "1", "--methods", "erm"]
    assert main([*command, "--corruptions", "shot_noise"]) == 0
    printed = capsys.readouterr().out
    assert "tiny_imagenet-shot_noise" in printed
    assert "erm, in the paper on imagenet30" in printed


def test_every_method_has_its_published_row():
    for part in itertools.product(("cifar10", "cifar100", "imagenet30"), ("snow", "shot_noise")):
        assert tuple(published_accuracies(*part)) == METHODS


def test_only_the_small_scale_leaves_the_images_own_ladder():
    ladders = [protocol("cifar10", "shot_noise", s).get("ladder") for s in ("small", "paper")]
    assert ladders == ["imagenet", None]


def test_the_fast_scale_gives_the_baselines_values_that_suit_it(ten_classes, tmp_path):
    sets, options = {"cifar10": ten_classes}, {"methods": ["irm", "rex"], "epochs": 1}
    options["corruptions"] = ["shot_noise"]
    (part,) = sharpdro_study(sets, tmp_path / "out", scale="fast", **options)["parts"]
    assert [arm["options"]["penalty"] for arm in part["comparison"]["arms"].values()] == [0.1, 0.01]
    with pytest.raises(InputError, match="Resume with the --scale"):
        sharpdro_study(sets, tmp_path / "out", scale="full", resume=True, **options)
    with pytest.raises(InputError, match="its own penalty for irm"):
        sharpdro_study(sets, tmp_path / "other", scale="fast", penalty=5, **options)
