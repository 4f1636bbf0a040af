import pytest

from scotopic.reports.noise_figure import noise_line

ESTIMATE = {
    "problem": None,
    "gain": 0.01,
    "read_noise": 3.0,
    "black_level": 0.0,
    "intercept": 0.0009,
    "means": [-0.001, 0.01, 0.1, 0.5],
    "variances": [0.0009, 0.001, 0.002, 0.006],
}


def words(estimate):
    return " ".join(text.get_text() for text in noise_line(estimate).legends[0].get_texts())


def test_the_figure_names_the_fit():
    assert "gain 0.01, read noise 3 e⁻" in words(ESTIMATE)


@pytest.mark.parametrize("black_level", [0.05, 0.6])
def test_read_noise_that_was_not_measured_is_not_shown(black_level):
    line = {"read_noise": None, "black_level": black_level, "intercept": -0.01 * black_level}
    assert "read noise" not in words(ESTIMATE | line)
