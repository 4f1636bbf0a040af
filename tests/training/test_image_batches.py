import numpy as np
import pytest
import torch

from scotopic.options.train import TrainOptions
from scotopic.training.image_batches import TrainingSet
from scotopic.training.sampler import poisson_severities

from helpers import assert_identical, read_splits, split_of

PIXELS = np.random.default_rng(0).integers(0, 128, (1201, 1, 6, 6), dtype=np.uint8)
SPLIT = split_of(PIXELS, np.arange(1201) % 2, ("a", "b"))
CLEAN = torch.tensor(PIXELS) / 255


def training_set(**options):
    return TrainingSet(SPLIT, TrainOptions(**{"method": "erm", "ladder": "imagenet"} | options))


def epoch_of(data, epoch=1):
    """Return the images and groups of one epoch, in the order of the dataset."""
    batches = list(data.batches(epoch))
    ids = torch.cat([batch.ids for batch in batches])
    assert sorted(ids.tolist()) == list(range(1201))
    assert torch.equal(torch.cat([batch.targets for batch in batches]), SPLIT.labels[ids])
    images, groups = (
        torch.cat([b.views[0] for b in batches]),
        torch.cat([b.groups for b in batches]),
    )
    return images[ids.argsort()], groups[ids.argsort()]


def test_the_mix_has_the_papers_shares_in_each_class():
    labels = torch.arange(8000) % 2
    severities = poisson_severities(labels, 0)
    for label in (0, 1):
        shares = severities[labels == label].bincount() / 40
        assert shares.tolist() == pytest.approx([36.8, 36.8, 18.4, 6.1, 1.5, 0.3], abs=0.07)


def test_small_classes_still_get_the_rarest_severity_between_them():
    severities = poisson_severities(torch.arange(20_000) // 20, 0)
    assert 40 < (severities == 5).sum() < 85


def test_without_options_the_images_are_as_given_and_about_half_are_mirrored():
    assert_identical(epoch_of(training_set(flip=False))[0], CLEAN)
    images = epoch_of(training_set())[0]
    mirrored = (images != CLEAN).flatten(1).any(1)
    assert_identical(images[mirrored], CLEAN[mirrored].flip(3))
    assert 540 < mirrored.sum() < 660


def test_mixed_images_are_frozen_at_full_depth():
    data = training_set(mix="poisson", ladder="cifar", flip=False)
    images, groups = epoch_of(data, 1)
    assert_identical((images, groups), epoch_of(data, 2))
    assert_identical(images[groups == 0], CLEAN[groups == 0])
    counts = images[groups == 1] * 500
    torch.testing.assert_close(counts, counts.round(), rtol=0, atol=1e-3)


def test_degrading_draws_severities_evenly_and_afresh():
    data = training_set(degrade=True, flip=False)
    (first, groups), (second, later) = epoch_of(data, 1), epoch_of(data, 2)
    assert groups.bincount().tolist() == pytest.approx([200] * 6, abs=45)
    assert set((first[groups == 5] * 3).unique().tolist()) == {0, 1, 2, 3}
    darkest_twice = (groups == 5) & (later == 5)
    assert 10 < darkest_twice.sum() < 60
    assert not torch.equal(first[darkest_twice], second[darkest_twice])


def test_degrading_a_frozen_image_only_ever_removes_its_photons():
    frozen, original = epoch_of(training_set(mix="poisson", flip=False))
    images, groups = epoch_of(training_set(mix="poisson", degrade=True, flip=False))
    assert (groups >= original).all()
    assert_identical(images[groups == original], frozen[groups == original])
    photons, rows = torch.tensor([0, 60, 25, 12, 5, 3])[:, None, None, None], original > 0
    assert ((images * photons[groups]).round() <= (frozen * photons[original]).round())[rows].all()


@pytest.mark.parametrize("corruption", ["snow", "jpeg_compression"])
def test_a_corruption_without_a_rule_degrades_only_clean_images(corruption):
    options = {"corruption": corruption, "mix": "poisson", "flip": False}
    frozen, original = epoch_of(training_set(**options))
    images, groups = epoch_of(training_set(**options, degrade=True))
    assert_identical(
        (images[original > 0], groups[original > 0]), (frozen[original > 0], original[original > 0])
    )
    assert groups[original == 0].unique().tolist() == [0, 1, 2, 3, 4, 5]


def test_an_images_noise_does_not_depend_on_the_batch_size_but_on_the_seed():
    options = {"mix": "poisson", "degrade": True}
    usual = epoch_of(training_set(**options))
    assert_identical(epoch_of(training_set(**options, batch_size=7)), usual)
    assert not torch.equal(epoch_of(training_set(**options, seed=1))[0], usual[0])


def test_a_mix_too_large_to_keep_has_the_same_pixels(monkeypatch):
    kept = epoch_of(training_set(mix="poisson", degrade=True))
    monkeypatch.setattr("scotopic.training.image_batches.FITS_IN_MEMORY", 0)
    assert_identical(epoch_of(training_set(mix="poisson", degrade=True)), kept)


def test_a_severity_column_gives_the_groups_and_degrading_starts_from_it():
    original = torch.arange(1201) % 6
    data = {"x": PIXELS, "y": SPLIT.labels.numpy(), "dark": original.numpy()}
    split = read_splits(data, axes="CYX", severity_column="dark")["train"]
    options = {"method": "erm", "ladder": "imagenet", "flip": False}
    assert_identical(epoch_of(TrainingSet(split, TrainOptions(**options))), (CLEAN, original))
    images, groups = epoch_of(TrainingSet(split, TrainOptions(**options, degrade=True)))
    assert (groups >= original).all()
    assert torch.equal((images == CLEAN).flatten(1).all(1), groups == original)


def test_the_users_groups_outrank_the_severities():
    site = np.arange(1201) % 3 * 5
    split = split_of(PIXELS, SPLIT.labels, ("a", "b"), site=site)
    options = TrainOptions(method="erm", ladder="cifar", degrade=True, group=("label", "site"))
    data = TrainingSet(split, options)
    assert len(data.group_names) == 6
    assert epoch_of(data)[1].tolist() == (SPLIT.labels.numpy() * 3 + site // 5).tolist()


def test_batches_are_even_and_reshuffled():
    data = training_set(batch_size=100)
    assert {len(batch) for batch in data.batches(1)} == {92, 93}
    assert not torch.equal(next(data.batches(1)).ids, next(data.batches(2)).ids)
