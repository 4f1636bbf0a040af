"""The random splits of format 1 runs must never change.

`evaluate` and `--resume` find such a run's held-out images by splitting its data again. With
another rule, old runs would be scored on their training images.
"""

import numpy as np
import pytest

from scotopic.tasks.registry import task_named

NUMBERS = np.arange(60)
IMAGES = (NUMBERS[:, None, None] + np.arange(64).reshape(8, 8)).astype(np.uint8)
LABELLED = {"x": IMAGES, "y": NUMBERS % 3, "site": NUMBERS**2 // 200}
SMALL = {"model": "small"}
CASES = {
    "by class": (LABELLED, SMALL, [[6, 9, 11, 16, 32, 34], [4, 27, 35, 52, 56, 57]]),
    "by unit": (
        LABELLED,
        SMALL | {"split_by": "site"},
        [[20, 21, 22, 23, 24, 32, 33, 34], [40, 41, 42, 47, 48]],
    ),
    "pairs": (
        (IMAGES, IMAGES + 100),
        {"task": "restore"},
        [[6, 40, 41, 44, 53, 54], [16, 19, 22, 23, 32, 34]],
    ),
    "scenes": (
        (IMAGES, IMAGES[NUMBERS // 3] + 100),
        {"task": "restore"},
        [[3, 4, 5, 12, 13, 14], [15, 16, 17, 54, 55, 56]],
    ),
}


def numbers_in(split):
    if hasattr(split, "store"):
        return sorted(split.store.pixels[split.rows, 0, 0, 0].tolist())
    return sorted(int(split.pixels(index)[0][0, 0, 0]) for index in range(len(split)))


@pytest.mark.parametrize("name", CASES)
def test_the_held_out_images_are_those_of_format_1(name):
    data, options, expected = CASES[name]
    prepared = task_named(options.get("task")).plan(
        data, options | {"seed": 1, "keep_together": False}
    )
    assert [numbers_in(eval_set.split) for eval_set in (prepared.val, prepared.test)] == expected
