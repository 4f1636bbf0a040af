import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from scotopic import InputError
from scotopic.data.splits import missing

from helpers import load_context, split_of


def prepare_splits(found, seed, context=None):
    return missing.prepare_splits(found, seed, context or load_context())


def numbered(counts, classes="abcdef", first=0, **columns):
    """Make a split in which each image's pixels encode its number, counted down from white."""
    labels = torch.arange(len(counts)).repeat_interleave(torch.tensor(counts))
    pixels = (65535 - first - np.arange(len(labels))).astype(np.uint16)[:, None, None, None]
    return split_of(
        pixels * np.ones((1, 2, 2), np.uint16), labels, tuple(classes[: len(counts)]), **columns
    )


def numbers(split):
    return (65535 - split.store.pixels[split.rows, 0, 0, 0]).tolist()


@given(st.lists(st.integers(3, 200), min_size=2, max_size=5), st.integers(0, 2**63 - 1))
def test_missing_splits_take_a_tenth_of_each_class_and_share_no_image(counts, seed):
    whole = numbered(counts)
    splits = prepare_splits({"train": whole}, seed)
    parts = splits.train, splits.val, splits.test
    assert sorted(number for part in parts for number in numbers(part)) == list(range(len(whole)))
    assert all(torch.equal(part.labels, whole.labels[numbers(part)]) for part in parts)
    for held in parts[1:]:
        for count, total in zip(held.counts().values(), counts, strict=True):
            assert abs(count - max(1, total / 10)) <= 0.5


def test_the_seed_alone_chooses_the_validation_images():
    whole = numbered([50, 50])
    chosen = numbers(prepare_splits({"train": whole}, 0).val)
    assert numbers(prepare_splits({"train": whole, "test": numbered([9, 1])}, 0).val) == chosen
    assert numbers(prepare_splits({"train": whole}, 1).val) != chosen


def test_classes_are_matched_by_name_and_strangers_reported():
    found = {"train": numbered([9, 9, 9], "abc"), "val": numbered([1, 2, 3], "bcd", first=99)}
    splits = prepare_splits(found, 0, context := load_context())
    assert splits.val.labels.tolist() == [1, 2, 2]
    assert [problem.message for problem in context.problems] == [
        "Left out the validation images of classes never trained on: d (3).",
        "These classes have no validation images: a.",
    ]


def test_a_class_of_two_images_keeps_both_for_training():
    splits = prepare_splits({"train": numbered([20, 2])}, 0, context := load_context())
    assert splits.train.counts() == {"a": 16, "b": 2}
    assert "These classes have no test images: b." in context.notes[1]


def test_an_image_in_two_splits_is_reported():
    found = {"train": numbered([9, 9]), "val": numbered([1, 1], first=50)}
    prepare_splits(found | {"test": numbered([1, 1], first=17)}, 0, context := load_context())
    (problem,) = context.problems
    assert "train split has duplicates of 1 of the test images: image 0 of" in problem.message
    assert "the same as image 17 of" in problem.message


@given(st.lists(st.integers(1, 9), min_size=40, max_size=90), st.booleans(), st.integers(0, 99))
def test_related_images_stay_in_one_split(sizes, units_mix_classes, seed):
    units = np.repeat(np.arange(len(sizes)), sizes)
    labels = (np.arange(len(units)) if units_mix_classes else units) % 2
    order = labels.argsort(kind="stable")
    whole = numbered(np.bincount(labels).tolist(), patient=units[order])
    splits = prepare_splits({"train": whole}, seed, load_context(split_by="Patient"))
    parts = [set(part.columns["patient"]) for part in (splits.train, splits.val, splits.test)]
    assert sum(map(len, parts)) == len(set.union(*parts)) == len(sizes)
    for held in (splits.val, splits.test):
        for count, total in zip(held.counts().values(), whole.counts().values(), strict=True):
            assert 0 < count <= total / 10 + 9


def test_three_units_make_three_splits_and_two_are_too_few():
    splits = prepare_splits(
        {"train": numbered([6, 6], site=list("xyz") * 4)}, 0, load_context(split_by="site")
    )
    assert [len(part) for part in (splits.train, splits.val, splits.test)] == [4, 4, 4]
    with pytest.raises(InputError, match="too few values of site"):
        prepare_splits(
            {"train": numbered([6, 6], site=list("xy") * 6)}, 0, load_context(split_by="site")
        )


def test_given_splits_that_share_a_unit_are_reported():
    found = {"train": numbered([6, 6], site=list("xyz") * 4)}
    found["test"] = numbered([1, 1], first=50, site=["w", "y"])
    prepare_splits(found, 0, context := load_context(split_by="site"))
    assert "share values of site: y." in context.notes[0]


@pytest.mark.parametrize(
    ("found", "message"),
    [
        ({"train": numbered([2, 2])}, "too few images"),
        ({"train": numbered([9, 9]), "test": numbered([1, 1], "xy")}, "matched by name"),
    ],
)
def test_data_that_cannot_train_is_refused(found, message):
    with pytest.raises(InputError, match=message):
        prepare_splits(found, 0)


@pytest.mark.parametrize(
    ("counts", "message"), [([9, 0, 9], "no training images: b"), ([9], "one class only, a")]
)
def test_classes_that_cannot_be_learnt_are_refused(counts, message):
    with pytest.raises(InputError, match=message):
        missing.check_classes(numbered(counts))
