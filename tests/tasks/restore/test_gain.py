"""What is said of a gain that was estimated without the truth."""

import pytest

from scotopic.tasks.restore.gain import estimate_gain, gain_cell, gain_sentence


@pytest.mark.parametrize(
    ("error", "variance", "reliable", "cell", "sentence"),
    [
        (0.4, 2, True, "4.0 dB", "the gain is about 4.0 dB"),
        (0.03, 2, True, "at least 10 dB", "cannot be told to within 1 dB"),
        (-0.1, 3, True, "at least 10 dB", "but it is probably at least 10 dB"),
        (0.1, 50, True, "unknown", "cannot be told"),
        (0.4, 2, False, "unknown", "cannot be told"),
    ],
)
def test_a_figure_is_given_only_if_it_is_sure(error, variance, reliable, cell, sentence):
    gain = estimate_gain(error, 1, variance, reliable=reliable)
    assert gain_cell(gain) == cell
    assert sentence in gain_sentence(gain)


def test_images_without_noise_have_no_gain():
    assert estimate_gain([0, 1], [0, 2], [0, 4]) == (None, None)
