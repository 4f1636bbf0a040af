import pytest

from scotopic.reports import promises
from scotopic.reports.headline import details, headline_sentence
from scotopic.reports.score_tables import print_scores
from scotopic.reports.words import verdict


def test_the_answer_gives_the_worst_group_its_score_and_its_interval():
    groups = {"0": {"value": 0.7}, "4": {"value": 0.5, "low": 0.482, "high": 0.518}}
    assert headline_sentence({"test": {"worst_group": "4", "by": [], "groups": groups}}) == (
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


def figure(value, count, **more):
    return {"value": value, "low": value - 0.05, "high": value + 0.04, "count": count} | more


def test_a_slice_above_the_overall_accuracy_is_not_called_the_lowest():
    day = figure(0.95, 200)
    test = {
        "focus": {"by": "time", "name": "day", **day},
        "slices": {"time": {"day": day, "night": {"value": 0.2}}},
        "slicings": {"time": {"asked": True}},
        "as_given": figure(0.9, 214),
    }
    assert headline_sentence({"test": test}) == (
        "Accuracy is 90.0% (95% interval 85.0–94.0%) on all 214 test images. "
        "These slices score lower, but are too small to judge: time night."
    )


@pytest.mark.parametrize(("judged", "is_named"), [(0.95, False), (0.7, True)])
def test_the_terminal_names_a_measured_slice_only_below_the_overall_accuracy(
    judged, is_named, capsys
):
    whole = figure(0.8, 76, macro_f1=0.8)
    slices = {
        "20–30%": figure(0.1, 16, too_small=True),
        "30–40%": figure(judged, 60, too_small=False),
    }
    test = {"by": [], "groups": {"all": whole}, "as_given": whole}
    test |= {"slices": {"brightness": slices}, "slicings": {"brightness": {"asked": False}}}
    print_scores([{"method": None, "options": {"model": "mine"}, "test": test}], "")
    assert ("lowest" in capsys.readouterr().out) == is_named


@pytest.mark.parametrize(("value", "shown"), [(0.698, "70%"), (0.9996, "99.9%"), (1, "100%")])
def test_the_headline_gives_night_and_day_and_the_details_give_their_intervals(value, shown):
    light = {
        "dark": figure(value, 189, too_small=False, of=["test_night"]),
        "lit": figure(0.9, 105, too_small=False, of=[]),
    }
    test = {"by": [], "light": light}
    assert headline_sentence({"test": test}) == f"Accuracy is {shown} at night and 90% by day."
    assert details(test)[0].endswith("on 189 frames in test_night.")
    assert details(test)[1] == "By day: 90.0% (95% interval 85.0–94.0%) on 105 frames."


def test_a_threshold_just_under_one_is_not_rounded_to_one():
    facts = {"miss_rate": 0.5, "class": "a", "chosen_on": "some", "examples": 9}
    assert "at least 0.999999999996." in promises.rule(facts | {"value": 0.999999999996})
