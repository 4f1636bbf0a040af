import numpy as np
import pytest

import scotopic

from helpers import CLASSES, pictures, write_folders

IMAGES, LABELS = pictures(10, seed=100)
# Upside down, a band at the top is one at the bottom, so only the middle class stays right.
SEVERITIES = [IMAGES] * 4 + [IMAGES[:, ::-1]]


def scores(run, data, out):
    test = scotopic.evaluate(run, data, out)["test"]
    assert "simulated" not in test
    return {
        name: (round(group["value"], 1), group["count"]) for name, group in test["groups"].items()
    }


@pytest.fixture
def arrays(tmp_path):
    (tmp_path / "c").mkdir()
    np.save(tmp_path / "c/labels.npy", np.tile(LABELS, 5))
    np.save(tmp_path / "c/fog.npy", np.concatenate(SEVERITIES))
    np.save(tmp_path / "c/snow.npy", np.concatenate(SEVERITIES[::-1]))
    return tmp_path / "c"


def test_a_file_is_five_test_severities(trained, arrays, tmp_path):
    expected = dict.fromkeys("1234", (1, 30)) | {"5": (0.3, 30)}
    assert scores(trained, arrays / "fog.npy", tmp_path / "out") == expected


def test_a_folder_has_a_group_for_each_corruption_and_severity(trained, arrays, tmp_path):
    found = scores(trained, arrays, tmp_path / "out")
    assert len(found) == 10
    assert [name for name, (value, _) in found.items() if value < 1] == ["fog/5", "snow/1"]


def test_it_is_never_training_data(arrays, tmp_path):
    with pytest.raises(scotopic.InputError, match="only test images.*scotopic evaluate"):
        scotopic.train(arrays / "fog.npy", tmp_path / "run")


def test_labels_that_do_not_fit_are_refused(trained, arrays, tmp_path):
    np.save(arrays / "labels.npy", LABELS[:7])
    with pytest.raises(scotopic.InputError, match="not five severities"):
        scotopic.evaluate(trained, arrays, tmp_path / "out")


@pytest.mark.parametrize(
    ("level", "names"),
    [
        ("", ["fog/1", "fog/5", "zoom_blur/1", "zoom_blur/5"]),
        ("weather/fog", ["1", "5"]),
        ("weather/fog/5", ["5"]),
    ],
)
def test_an_imagenet_c_tree_is_read_from_any_level(trained, tmp_path, level, names):
    for corruption in ("weather/fog", "blur/zoom_blur"):
        for severity in (1, 5):
            write_folders(tmp_path / f"c/{corruption}/{severity}", SEVERITIES[severity - 1], LABELS)
    expected = {name: (0.3 if name.endswith("5") else 1, 30) for name in names}
    assert scores(trained, tmp_path / "c" / level, tmp_path / "out") == expected


def test_classes_may_be_named_for_the_weather(tmp_path):
    write_folders(tmp_path, IMAGES, LABELS, ("fog", "frost", "snow"))
    assert scotopic.inspect(tmp_path)["splits"] == {"train": 10 * len(CLASSES)}
