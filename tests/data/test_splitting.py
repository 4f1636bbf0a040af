import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from scotopic import InputError
from scotopic.data.split import Split
from scotopic.data.splitting import complete


def numbered(counts, classes="abcdef", shape=(1, 2, 2)):
    """A split whose images hold their own number, counted down from white."""
    labels = torch.arange(len(counts)).repeat_interleave(torch.tensor(counts))
    pixels = (65535 - np.arange(len(labels))).astype(np.uint16)[:, None, None, None]
    return Split(pixels * np.ones(shape, np.uint16), labels, tuple(classes[: len(counts)]))


def numbers(split):
    return (65535 - split.pixels[:, 0, 0, 0]).tolist()


@given(st.lists(st.integers(3, 200), min_size=2, max_size=5), st.integers(0, 2**63 - 1))
def test_missing_splits_take_a_tenth_of_each_class_and_share_no_image(counts, seed):
    whole = numbered(counts)
    splits = complete({"train": whole}, seed)
    parts = splits.train, splits.val, splits.test
    assert sorted(number for part in parts for number in numbers(part)) == list(range(len(whole)))
    assert all(torch.equal(part.labels, whole.labels[numbers(part)]) for part in parts)
    for held in parts[1:]:
        for count, total in zip(held.counts().values(), counts, strict=True):
            assert abs(count - max(1, total / 10)) <= 0.5


def test_the_seed_alone_chooses_the_validation_images():
    whole = numbered([50, 50])
    chosen = numbers(complete({"train": whole}, 0).val)
    assert numbers(complete({"train": whole, "test": numbered([9, 1])}, 0).val) == chosen
    assert numbers(complete({"train": whole}, 1).val) != chosen


def test_classes_are_matched_by_name_and_strangers_reported():
    found = {"train": numbered([9, 9, 9], "abc"), "val": numbered([1, 2, 3], "bcd")}
    splits = complete(found, 0)
    assert splits.val.labels.tolist() == [1, 2, 2]
    assert splits.notes == (
        "Left out the validation images of classes never trained on: d (3).",
        "These classes have no validation images: a.",
    )


def test_a_class_of_two_images_keeps_both_for_training():
    splits = complete({"train": numbered([20, 2])}, 0)
    assert splits.train.counts() == {"a": 16, "b": 2}
    assert "These classes have no test images: b." in splits.notes


def test_12_bit_values_in_16_bit_files_are_pointed_out():
    whole = numbered([9, 9])
    dim = Split(whole.pixels >> 4, whole.labels, whole.classes)
    assert "6.2% of white" in complete({"train": dim}, 0).notes[0]


@pytest.mark.parametrize(
    ("found", "message"),
    [
        ({"train": numbered([9, 0, 9])}, "no training images: b"),
        ({"train": numbered([9])}, "one class only, a"),
        ({"train": numbered([2, 2])}, "too few images"),
        ({"test": numbered([9, 9])}, "Add a train split"),
        ({"train": numbered([9, 9]), "test": numbered([1, 1], "xy")}, "matched by name"),
        ({"train": numbered([9, 9]), "val": numbered([1, 1], shape=(1, 3, 2))}, "2×3 pixels"),
    ],
)
def test_data_that_cannot_train_is_refused(found, message):
    with pytest.raises(InputError, match=message):
        complete(found, 0)
