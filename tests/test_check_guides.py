"""The checker behind `make guides`, on small pages whose commands take no time."""

import runpy
import shlex
import sys
from pathlib import Path

import pytest

check_guide = runpy.run_path(str(Path(__file__).parents[1] / "scripts/check_guides.py"))[
    "check_guide"
]
PRINTS = "print('Accuracy is 91.5% on 1,000 images, in 3 s.')"
SHOWS = "```text\nAccuracy is 93.8% on 1,000 images, in ... s.\n```\n<!-- tolerance: 93.8 ± 3 -->\n"
PROSE = "It keeps 60%<!-- ±5 report.json rows/size=3/kept --> of its height."


def command(code):
    return f"```sh\n{shlex.join([sys.executable, '-c', code])}\n```\n"


@pytest.fixture
def folder(tmp_path):
    rows = '{"rows": [{"size": 6, "kept": 0.9}, {"size": 3, "kept": 0.62}, {"kept": NaN}]}'
    (tmp_path / "report.json").write_text(rows)
    return tmp_path


def test_figures_within_their_tolerances_pass(folder):
    passed, problems = check_guide(command(PRINTS) + SHOWS + PROSE, folder)
    assert [line.split(" in ")[0] for line in passed] == ["91.5 for 93.8 ± 3", "62 for 60 ± 5"]
    assert problems == []


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("91.5", "20.0", "Wrong figure: 20 for 93.8 ± 3"),
        ("91.5", "nan", "but the output was"),
        ("1,000 images, in 3", "999 images, in 3", "but the output was"),
        ("keeps 60%", "keeps 90%", "Wrong figure: 62 for 90 ± 5"),
        ("size=3", "2", "Wrong figure: nan"),
        ("report.json", "missing.json", "Cannot read rows/size=3/kept in missing.json"),
        ("93.8 ± 3", "93.9 ± 3", "A tolerance is given for 93.9"),
        ("93.8 ± 3", "93.8 +- 3", "List each figure once"),
        ("60%<!--", "60% <!--", "follows no figure"),
    ],
)
def test_a_wrong_figure_or_comment_is_rejected(folder, right, wrong, message):
    page = (command(PRINTS) + SHOWS + PROSE).replace(right, wrong)
    (problem,) = check_guide(page, folder)[1]
    assert message in problem


def test_a_failing_command_stops_the_guide(folder):
    page = command("raise SystemExit(2)") + command("open('later', 'w')") + PROSE
    passed, (problem,) = check_guide(page, folder)
    assert "exited with status 2" in problem
    assert not passed
    assert not (folder / "later").exists()


def test_output_must_come_from_the_preceding_block(folder):
    (problem,) = check_guide(command(PRINTS) + command("pass") + SHOWS, folder)[1]
    assert "but the output was" in problem


def test_a_guide_without_figures_is_rejected(folder):
    (problem,) = check_guide(command(PRINTS), folder)[1]
    assert "shows no figure" in problem
