import pytest

from scotopic.diagnosis.words import answer, cautions, cell


def estimate(value, reach):
    return {"value": value, "low": value - reach, "high": value + reach}


def diagnosis(*sharpnesses, counts=(50, 50)):
    def model(name, value):
        group = {"loss": estimate(1, 0.1), "sharpness": [{"rho": 0.05, **estimate(value, 0.1)}]}
        return {"name": name, "worst_group": "5", "groups": {"0": group, "5": group}}

    return {
        "models": list(map(model, "ab", sharpnesses)),
        "groups": {name: {"count": count} for name, count in zip("05", counts, strict=True)},
        "options": {"radii": [0.001, 0.05]},
        "reference": "0",
        "by": [],
    }


@pytest.mark.parametrize(
    ("figure", "text"),
    [
        (estimate(0.74021, 0.0972), "0.740 ±0.097"),
        (estimate(1574.2, 307.4), "1,574 ±307"),
        (estimate(-1e-5, 0.5) | {"converged": False}, "0.00† ±0.50"),
        ({"value": 2, "low": 1.7, "high": 2}, "2.00 (1.70 to 2.00)"),
        (estimate(3e-9, 0), "3.00e-09 ±0.00"),
    ],
)
def test_a_figure_has_the_places_that_its_error_supports(figure, text):
    assert cell(figure) == text


@pytest.mark.parametrize(
    ("second", "verdict"), [(0.8, "b is"), (1.2, "a is"), (0.9, "neither is clearly")]
)
def test_a_model_is_called_flatter_only_beyond_the_errors(second, verdict):
    assert answer(diagnosis(1, second)).startswith(f"On severity 5, {verdict} flatter")


def test_the_verdict_gives_the_interval_that_it_rests_on():
    assert answer(diagnosis(1, 0.85)).endswith("difference is 0.15 ±0.14 (unpaired 95% interval).")


def test_groups_of_unlike_sizes_get_a_caution():
    assert not list(cautions(diagnosis(1)))
    assert "--images 20" in next(cautions(diagnosis(1, counts=(50, 20))))
