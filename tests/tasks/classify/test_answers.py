import pytest

from scotopic.reports import promises
from scotopic.reports.words import verdict
from scotopic.tasks.classify.answers import answer


def test_the_answer_gives_the_worst_group_its_score_and_its_interval():
    groups = {"0": {"value": 0.7}, "4": {"value": 0.5, "low": 0.482, "high": 0.518}}
    assert answer({"test": {"worst_group": "4", "by": [], "groups": groups}}) == (
        "Accuracy is lowest at severity 4 (simulated): 50.0% "
        "(95% interval 48.2–51.8%), against 70.0% on the images as given."
    )


@pytest.mark.parametrize(
    ("value", "words"),
    [
        (0.05, "auto is ahead of erm by 5.0 points (95% interval 3.0 to 7.0)"),
        (-0.05, "erm is ahead of auto by 5.0 points (95% interval 3.0 to 7.0)"),
        (0.01, "no winner"),
        (-0.01, "no winner"),
    ],
)
def test_the_verdict_goes_whichever_way_the_interval_does(value, words):
    figures = {"value": value, "low": value - 0.02, "high": value + 0.02}
    assert words in verdict({"difference": {"arms": ["auto", "erm"], "group": "5", **figures}})


def test_a_slice_is_not_called_the_worst_beside_a_lower_one_that_is_too_small():
    day = {"value": 0.95, "low": 0.9, "high": 0.98, "count": 200}
    test = {
        "focus": {"by": "time", "name": "day", **day},
        "slices": {"time": {"day": day, "night": {"value": 0.2}}},
        "slicings": {"time": {"asked": True}},
        "as_given": {"value": 0.9},
    }
    assert answer({"test": test}).startswith(
        "Where it can be judged, accuracy is lowest for time day"
    )
    assert answer({"test": test}).endswith("Lower, but too small to judge: time night.")


def test_a_threshold_just_under_one_is_not_rounded_to_one():
    facts = {"miss_rate": 0.5, "class": "a", "chosen_on": "some", "examples": 9}
    assert "at least 0.999999999996." in promises.rule(facts | {"value": 0.999999999996})
