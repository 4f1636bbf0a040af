"""A threshold's promise. The model's probability of `person` is a known function of the pixels."""

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from scipy.stats import binom

import scotopic
from scotopic.evaluation.thresholds.bounds import fewest_needed, threshold_for
from scotopic.reports.score_tables import print_results

FACTORY = """from torch import nn
def net(): return nn.Sequential(nn.Flatten(), nn.Linear(64, 2, bias=False))
"""


@pytest.fixture(autouse=True)
def _model(tmp_path, monkeypatch):
    """The logit of a person is how much brighter the first row is than the second."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "watch.py").write_text(FACTORY)
    weight = torch.zeros(2, 8, 8)
    weight[1, 0], weight[1, 1] = 1, -1
    save_file({"1.weight": weight.flatten(1)}, "w.safetensors")


def frames(split, seed, day, night=0, **columns):
    """Return a split with `day` and `night` frames of people, and as many empty frames."""
    rng = np.random.default_rng(seed)
    labels = np.repeat([1, 0, 1, 0], [day, day, night, night])
    images = rng.uniform(40, 160, (len(labels), 8, 8))
    images[labels == 1, 0] += 90
    images[2 * day :] /= 8
    arrays = {"x": images.astype(np.uint8), "y": labels}
    arrays |= {name: np.resize(cells, len(labels)) for name, cells in columns.items()}
    return {f"{name}_{split}": array for name, array in arrays.items()}


def evaluated(data, **options):
    options = {"weights": "w.safetensors", "corruption": "none", "overwrite": True} | options
    names = ["empty", "person"]
    data = data | {"classes": names}
    return scotopic.evaluate(
        "watch:net", data, "out", classes=names, target_class="person", miss_rate=0.15, **options
    )


def shown(results, capsys, tmp_path):
    print_results(results)
    return capsys.readouterr().out, (tmp_path / "out/report.html").read_text("utf-8")


@pytest.mark.parametrize(("rate", "count"), [(0.15, 19), (0.15, 200), (0.05, 59), (0.01, 1000)])
def test_the_threshold_is_the_highest_that_holds_with_95_per_cent_confidence(rate, count):
    rank = threshold_for(torch.arange(1.0, count + 1), rate)
    assert binom.cdf(rank - 1, count, rate) <= 0.05 < binom.cdf(rank, count, rate)
    assert (1 - rate) ** fewest_needed(rate) <= 0.05 < (1 - rate) ** (fewest_needed(rate) - 1)


def test_seven_images_promise_nothing():
    with pytest.raises(
        scotopic.InputError, match="needs 19 independent images of person.* have 12"
    ):
        evaluated(frames("val", 0, 7) | frames("test", 1, 10))


@pytest.mark.parametrize("sign", ["column", "copies"])
def test_related_images_count_once(sign):
    val = frames("val", 0, 60, **({"clip_id": [0, 1, 2]} if sign == "column" else {}))
    if sign == "copies":
        val["x_val"][:60] = val["x_val"][np.arange(60) % 3]
    with pytest.raises(scotopic.InputError, match="have 5\\."):
        evaluated(val | frames("test", 1, 4))


def test_the_worst_slice_sets_the_threshold_from_validation_images_alone(capsys, tmp_path):
    val = frames("val", 0, 100, 19)
    results = evaluated(val | frames("test", 1, 60, 60))
    threshold, night = results["threshold"], torch.tensor(val["x_val"][200:219]) / 255
    lowest = (night[:, 0] - night[:, 1]).sum(1).sigmoid().min().item()
    assert threshold["value"] == pytest.approx(lowest, rel=1e-5)
    assert (threshold["hardest"], threshold["chosen_on"]) == (
        "dark frames",
        "the validation images",
    )
    dark = threshold["promises"]["dark frames"]
    assert (dark["promised"], dark["examples"], dark["missed"]["count"]) == (True, 19, 60)
    assert dark["missed"]["value"] <= 0.15
    for text in shown(results, capsys, tmp_path):
        assert "at most 15% of person in dark frames (the worst slice), and in lit frames" in text


def test_test_images_support_the_night_that_validation_lacks():
    threshold = evaluated(frames("val", 0, 40) | frames("test", 1, 40, 80))["threshold"]
    dark = threshold["promises"]["dark frames"]
    assert (dark["promised"], dark["examples"], dark["missed"]["count"]) == (True, 40, 40)
    assert dark["missed"]["value"] <= 0.15


def test_too_few_night_frames_get_no_promise(capsys, tmp_path):
    results = evaluated(frames("val", 0, 40, 3) | frames("test", 1, 40, 10))
    promised = {k: effect["promised"] for k, effect in results["threshold"]["promises"].items()}
    assert promised == {"dark frames": False, "lit frames": True}
    for text in shown(results, capsys, tmp_path):
        assert "It is not promised for dark frames (3)" in text
        assert "In dark frames it misses 10 of 10 test images" in text


def test_without_real_dark_frames_the_figure_for_the_dark_is_simulated(capsys, tmp_path):
    results = evaluated(frames("val", 0, 40) | frames("test", 1, 40), corruption="night")
    assert results["threshold"]["groups"]["5"]["missed"]["value"] == 1
    for text in shown(results, capsys, tmp_path):
        assert "so it is not promised for the dark" in text
        assert "Simulated with night, it misses up to 100.0% (severity 5)" in text


@pytest.mark.parametrize("option", ["group", "report_by"])
def test_groups_and_asked_slices_are_promised_each(option):
    data = frames("val", 0, 60, site=["a", "b"]) | frames("test", 1, 60, site=["a", "b"])
    for split in ("val", "test"):
        data[f"x_{split}"][1:60:2, 0] -= 60
    threshold = evaluated(data, **{option: "site"})["threshold"]
    assert threshold["hardest"] == "site b"
    assert [effect["promised"] for effect in threshold["promises"].values()] == [True] * 3
    assert threshold["promises"]["site b"]["missed"]["low"] < 0.15


def test_validation_images_fall_in_the_tests_ranges():
    data = frames("val", 0, 100, lux=np.arange(100) + 0.25)
    data |= frames("test", 1, 50, lux=np.arange(50) * 2 + 1.5)
    promises = evaluated(data, report_by="lux")["threshold"]["promises"]
    assert [effect["examples"] for name, effect in promises.items() if "lux" in name] == [20] * 5


def test_a_promise_that_the_test_images_refute_is_not_made(capsys, tmp_path):
    data = frames("val", 0, 40) | frames("test", 1, 40)
    data["x_test"][:40, 0] -= 80
    results = evaluated(data)
    assert not results["threshold"]["promises"]["lit frames"]["promised"]
    assert "promises nothing" in shown(results, capsys, tmp_path)[0]
