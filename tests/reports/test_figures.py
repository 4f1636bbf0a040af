import pytest

from scotopic.reports.figures import add_legend, new_figure

LONG = "north_gate_infrared_camera_unit"


@pytest.mark.parametrize(
    ("names", "shown"),
    [
        (["sharpdro (trained on corruptions)"],) * 2,
        ([f"{LONG}/{LONG}/{n}" for n in (1, 2)], [f"{LONG[:18]}…{LONG[-16:]}/{n}" for n in (1, 2)]),
        ([f"{LONG}/{n}/{LONG}" for n in (1, 2)],) * 2,
    ],
)
def test_a_legend_shortens_long_names_and_keeps_them_apart(names, shown):
    figure, (axes,) = new_figure(1)
    add_legend(figure, {name: axes.plot([0, 1])[0] for name in names})
    assert [text.get_text() for text in figure.legends[0].get_texts()] == shown
