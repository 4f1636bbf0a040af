"""`scotopic.diagnose` on runs that restore."""

import pytest
import torch

import scotopic

from helpers import pairs

QUICK = {"measures": ["calibration"]}  # It does not apply, which leaves the loss.


def test_severities_share_their_images_which_are_named(restorer, tmp_path):
    found = scotopic.diagnose(restorer, None, tmp_path, corruption="shot_noise", images=2, **QUICK)
    assert list(found["groups"]) == list("012345")
    (files,) = {tuple(group["examples"]) for group in found["groups"].values()}
    chosen = [int(file.removesuffix(".png")[-1]) for file in files]
    inputs, targets = (torch.tensor(images[chosen])[:, None] / 255 for images in pairs(4, seed=1))
    model = scotopic.load(restorer)
    errors = (model(inputs).detach() - targets) / model.stds[1]
    loss = found["models"][0]["groups"]["0"]["loss"]["value"]
    assert loss == pytest.approx(errors.square().mean().item(), rel=1e-4)


def test_real_groups_count_each_image_once_and_take_noise_only_if_clean(restorer, tmp_path):
    folder = restorer.folder.parent / "pairs/test"
    rows = [f"{folder}/input/{n}.png,{'ab'[n % 2]},{folder}/target/{n}.png" for n in range(4)]
    (tmp_path / "data").mkdir()
    paired, clean = tmp_path / "data/paired.csv", tmp_path / "data/clean.csv"
    paired.write_text("\n".join(["path,site,target", *rows]))
    clean.write_text("\n".join(["path,site", *(row.rpartition(",")[0] for row in rows)]))
    options = QUICK | {"group": ["site"], "corruption": "shot_noise"}
    with pytest.raises(scotopic.InputError, match="--corruption has no effect"):
        scotopic.diagnose(restorer, paired, tmp_path / "out", **options)
    groups = scotopic.diagnose(restorer, clean, tmp_path / "out", **options)["groups"]
    assert [(group["count"], group["of"]) for group in groups.values()] == [(2, 2)] * 2
