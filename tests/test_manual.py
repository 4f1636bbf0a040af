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
@pytest.mark.parametrize("program", [*programs("python.md"), *programs("own-loop.md")])
def test_it_runs_and_prints_no_nan(program, tmp_path, monkeypatch, capsys):
    if "init_process_group" in program:
        pytest.skip("tests/training/distributed/test_cluster.py starts its processes")
    monkeypatch.chdir(tmp_path)
    exec(program, {"__name__": "__main__"})
    printed = capsys.readouterr().out
    assert printed
    assert "nan" not in printed


def test_the_tables_of_results_are_those_of_the_stored_runs(monkeypatch):
    monkeypatch.syspath_prepend(DOCS.parent / "benchmarks")
    tables = importlib.import_module("protocol_tables")
    for path in tables.PAGES:
        page = path.read_text("utf-8")
        assert "<!-- table: " in page
        assert page == tables.page(path), "Run benchmarks/protocol_tables.py"


def test_the_readme_repeats_figures_of_the_results():
    scores = r"\| (\d+\.\d ± \d\.\d \| \d+\.\d ± \d\.\d) \|"
    repeated = re.findall(scores, (DOCS.parent / "README.md").read_text("utf-8"))
    assert len(repeated) == 5
    results = (DOCS / "results.md").read_text("utf-8")
    assert all(f"| {figures} |" in results for figures in repeated)
