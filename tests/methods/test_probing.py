"""The adversary that judges the groups on images that the model cannot have memorised."""

import numpy as np
import pytest
import torch

import scotopic
from scotopic.corruptions.streams import Streams
from scotopic.corruptions.suite import suite_for
from scotopic.methods import GroupDRO
from scotopic.options.train import TrainOptions
from scotopic.training.image_batches import TrainingSet
from scotopic.training.sampler import draw_corruptions

from helpers import QUICK, pictures, read_splits, split_of

PROBING = {"method": "groupdro", "method_options": {"adversary": "probe"}, "ladder": "cifar"}


def test_the_weights_follow_the_probes_and_not_the_batch():
    method = GroupDRO(3, eta=0.5, adversary="probe")
    method.observe(torch.tensor([1.0, 2.0, 4.0]))
    losses, groups = torch.tensor([9.0, 9.0, 2.0]), torch.tensor([0, 0, 1])
    each = 1 / 2**0.5  # Of the first group, against 2 for the one image of the second.
    assert method.risk(losses, groups) == pytest.approx((18 * each + 2 * 2) / (2 * each + 2))
    assert method.weights.tolist() == pytest.approx([1 / 7, 2 / 7, 4 / 7])
    for _ in range(30):
        method.risk(losses, groups)
    assert method.weights.tolist() == pytest.approx([1 / 21, 4 / 21, 16 / 21])


@pytest.mark.parametrize("losses", [[1.0], [1.0, -1.0], [1.0, float("nan")]])
def test_observe_refuses_what_is_no_loss_for_each_group(losses):
    with pytest.raises(scotopic.InputError, match="for each of 2 groups"):
        GroupDRO(2, adversary="probe").observe(losses)


def test_the_probes_of_the_users_groups_are_never_trained_on():
    pixels = np.arange(125, dtype=np.uint8).reshape(-1, 1, 1, 1).repeat(2, 3)
    site = np.repeat(["large", "small", "tiny"], [100, 20, 5])
    split = split_of(pixels, np.arange(125) % 2, ["a", "b"], site=site)
    data = TrainingSet(split, TrainOptions(group=("site",), **PROBING))
    probed, trained = (
        {value for batch in batches for value in (batch.views[0] * 255).round().unique().tolist()}
        for batches in (data.probes(1), data.batches(2, balanced=False))
    )
    assert probed & trained == set(range(120, 125))
    assert (len(probed), data.group_sizes()) == (17, [90, 18, 5])


def test_the_probes_of_severities_are_well_lit_images_under_fresh_noise():
    split = split_of(np.full((40, 1, 32, 32), 0.5, np.float32), np.arange(40) % 2, ["a", "b"])
    data = TrainingSet(split, TrainOptions(mix="poisson", corruption="gaussian_noise", **PROBING))
    spreads = [float(batch.views[0].std()) for batch in data.probes(1)]
    assert spreads == pytest.approx([0, 0.04, 0.06, 0.08, 0.09, 0.1], rel=0.03)
    assert not torch.equal(*(list(data.probes(epoch))[5].views[0] for epoch in (1, 2)))


def test_files_that_are_all_dark_are_probed_at_each_severity_that_degrading_reaches():
    pixels = np.full((100, 1, 32, 32), 0.5, np.float32)
    data = {"x": pixels, "y": np.arange(100) % 2, "dark": np.full(100, 2)}
    split = read_splits(data, axes="CYX", severity_column="dark")["train"]
    data = TrainingSet(split, TrainOptions(degrade=True, corruption="gaussian_noise", **PROBING))
    added = {int(one.groups[0]): float(one.views[0].var()) for one in data.probes(1)}
    sigmas = {2: 0.06, 3: 0.08, 4: 0.09, 5: 0.1}
    assert added == pytest.approx({n: s**2 - 0.06**2 for n, s in sigmas.items()}, rel=0.05)


def test_it_finds_a_rare_group_that_cannot_be_learnt(tmp_path):
    images, labels = pictures(60)
    rare = np.arange(180) % 5 == 0
    images[rare] = np.random.default_rng(0).integers(0, 255, images[rare].shape)
    options = QUICK | {"epochs": 4, "corruption": "none", "method": "groupdro", "eta": 0.2}
    run = scotopic.train((images, labels, rare), tmp_path, adversary="probe", **options)
    common, worst = run.history[-1]["group_weights"]
    assert worst > 2 * common


def test_a_spared_share_of_the_images_is_left_as_it_is():
    images = np.tile(np.array([64, 192], np.uint8), (4000, 1, 4, 2))
    given = {"corruption": "shot_noise", "ladder": "imagenet", "degrade": True, "flip": False}
    split = split_of(images, np.arange(4000) % 2, ["a", "b"])
    data = TrainingSet(split, TrainOptions(method="erm", spare=0.4, **given))
    same = [(b.views[0] == split.images(b.ids)).flatten(1).all(1) for b in data.batches(1)]
    assert torch.cat(same).float().mean() == pytest.approx(0.4 + 0.6 / 6, abs=0.03)


def test_a_tilt_sends_its_share_of_the_draws_to_severity_five():
    suite = suite_for({"corruption": "night", "ladder": "cifar"}, (3, 8, 8))
    shares = draw_corruptions(suite, Streams.of(torch.arange(20000), 0), 0.4)[1].bincount() / 20000
    assert shares.tolist() == pytest.approx([0.1] * 5 + [0.5], abs=0.01)
