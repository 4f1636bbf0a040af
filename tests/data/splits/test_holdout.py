import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scotopic.data.datasets.sources import Source
from scotopic.data.splits.holdout import cut_by_unit
from scotopic.data.splits.missing import with_missing_splits

from helpers import load_context, split_of

# Each image's class and patient. The first six make sure that three splits are possible.
ROWS = st.lists(st.tuples(st.sampled_from("abc"), st.integers(0, 12)), max_size=60).map(
    lambda rows: [(label, 20 + n) for n, label in enumerate("aaabbb")] + rows
)


def numbers_by_split(rows, order, seed, by):
    """Split the `rows`, listed in `order`, and return the row numbers that each split receives."""
    labels, patients = zip(*(rows[number] for number in order), strict=True)
    images = np.array(order, np.uint8)[:, None, None] * np.ones((2, 2), np.uint8)
    found = Source.of({"x": images, "y": labels, "patient": patients}, load_context()).read(
        (1, 2, 2)
    )
    splits = with_missing_splits(found, seed, by)
    return {
        name: split.store.pixels[split.rows, 0, 0, 0].tolist() for name, split in splits.items()
    }


@settings(max_examples=40)
@given(ROWS, st.integers(0, 2**63 - 1), st.sampled_from([None, "patient"]), st.data())
def test_uneven_data_in_any_order_is_parted_alike_and_wholly(rows, seed, by, data):
    numbers = list(range(len(rows)))
    splits = numbers_by_split(rows, numbers, seed, by)
    assert numbers_by_split(rows, data.draw(st.permutations(numbers)), seed, by) == splits
    assert sorted(number for members in splits.values() for number in members) == numbers
    assert {rows[number][0] for number in splits["train"]} == {label for label, _ in rows}
    if by:
        patients = [{rows[number][1] for number in members} for members in splits.values()]
        assert sum(map(len, patients)) == len(set.union(*patients))


@pytest.mark.parametrize(
    ("sizes", "held"),
    [([140, 44, 16], [16, 44]), ([180, 10, 10], [10, 10]), ([180] + [2] * 10, [10, 10])],
)
@pytest.mark.parametrize("seed", range(3))
def test_a_site_with_most_of_the_images_stays_in_training(sizes, held, seed):
    rows = [("ab"[n % 2], site) for n, site in enumerate(np.repeat(range(len(sizes)), sizes))]
    splits = numbers_by_split(rows, list(range(200)), seed, "patient")
    assert sorted(len(splits[name]) for name in ("val", "test")) == held


@pytest.mark.parametrize(
    ("units", "val", "test"),
    [
        ([[5, 5], [40, 40]], "ab", ""),
        ([[5, 0, 2], [15, 17, 2], [13, 12, 1]], "ac|abc", "ac|abc"),
        (np.repeat(4 * np.eye(3, dtype=int), 3, axis=0), "abc", "abc"),
        ([[2, 0]] * 30 + [[0, 3], [0, 20], [0, 20]], "ab", "ab"),
    ],
)
@pytest.mark.parametrize("seed", range(3))
def test_few_units_serve_validation_first_and_then_test(units, val, test, seed):
    counts = np.ravel(units)
    patients, labels = np.divmod(np.repeat(range(len(counts)), counts), len(units[0]))
    split = split_of(
        np.zeros((len(labels), 1, 2, 2)), labels, [*"abc"], patient=patients.astype(str)
    )
    for mask, wanted in zip(cut_by_unit(split, "patient", seed).values(), (val, test), strict=True):
        assert "".join("abc"[n] for n in split.labels[mask].unique()) in wanted.split("|")


def test_rare_classes_do_not_draw_ever_more_cameras_out_of_training():
    cameras = np.arange(4000) // 100
    labels = np.where(np.arange(4000) % 100 < 3, 1 + cameras % 10, 0)
    classes = list("abcdefghijk")
    split = split_of(np.zeros((4000, 1, 2, 2)), labels, classes, camera=cameras.astype(str))
    assert all(400 <= mask.sum() <= 600 for mask in cut_by_unit(split, "camera", 0).values())
