"""The manual's programs, run as they stand."""

import importlib
import re
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[1] / "docs"


def programs(page):
    blocks = re.findall("```python\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL)
    return [pytest.param(block, id=f"{page}-{n}") for n, block in enumerate(blocks)]


@pytest.mark.filterwarnings("ignore:::lightning", "ignore::UserWarning")
@pytest.mark.parametrize("program", programs("python.md"))
def test_it_runs_and_prints_no_nan(program, tmp_path, monkeypatch, capsys):
    if "init_process_group" in program:
        pytest.skip("tests/training/distributed/test_cluster.py starts its processes")
    monkeypatch.chdir(tmp_path)
    exec(program, {"__name__": "__main__"})
    printed = capsys.readouterr().out
    assert printed
    assert "nan" not in printed


@pytest.mark.parametrize("writer", ["night/night_tables.py", "papers/protocol_tables.py"])
def test_the_tables_of_results_are_those_of_the_stored_runs(writer, monkeypatch):
    script = DOCS.parent / "benchmarks" / writer
    monkeypatch.syspath_prepend(script.parent)
    tables = importlib.import_module(script.stem)
    assert any("<!-- table: " in path.read_text("utf-8") for path in tables.PAGES)
    for path in tables.PAGES:
        assert path.read_text("utf-8") == tables.page(path), f"Run benchmarks/{writer}"


def test_the_readme_repeats_figures_of_the_results():
    scores = r"\| (\d+\.\d ± \d\.\d \| \d+\.\d ± \d\.\d) \|"
    repeated = re.findall(scores, (DOCS.parent / "README.md").read_text("utf-8"))
    assert len(repeated) == 5
    results = (DOCS / "results.md").read_text("utf-8")
    assert all(f"| {figures} |" in results for figures in repeated)
