import json
import re
import shutil

import pytest

from scotopic.cli import main
from scotopic.reports.theory import cell, write_theory_report
from scotopic.studies.theory import minimax
from scotopic.studies.theory.convergence import convergence

SHORT = ["--steps", "1024", "4096", "--batch-sizes", "2", "8", "32", "--kappas", "1", "2"]
QUICK = {
    "convergence": SHORT,
    "gradient-bounds": ["--problems", "64"],
    "iterations": ["--problems", "32"],
    "gradient-flow": ["--problems", "32"],
    "heavy-tails": ["--steps", "4096", "--repeats", "16", "--alphas", "1.5"],
}
TINY = ["convergence", "--steps", "128", "--batch-sizes", "1", "--kappas", "1"]


def checks_in(folder):
    results = json.loads((folder / "results.json").read_bytes())
    return [check for section in results["sections"] for check in section["checks"]]


@pytest.mark.parametrize("name", QUICK)
def test_claims_hold_controls_fail_and_the_report_is_offline(name, tmp_path, capsys):
    assert main(["study", name, "--out", str(tmp_path), *QUICK[name]]) == 0
    outcomes = {(check["role"], check["outcome"]) for check in checks_in(tmp_path)}
    assert outcomes == {("claim", "holds"), ("control", "fails"), ("counterexample", "fails")}
    assert "claims hold" in capsys.readouterr().out
    page = (tmp_path / "report.html").read_text("utf-8")
    assert page.count("<svg") == page.count("<figcaption>") > 0
    assert all(link.startswith("#") for link in re.findall('(?:src|href)="(.*?)"', page))


def test_a_claim_that_fails_is_reported_with_status_1(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(minimax.Case, "bound", 1e-3)
    assert main(["study", *TINY, "--out", str(tmp_path)]) == 1
    assert "Theorem 1: The bound" in capsys.readouterr().err
    assert checks_in(tmp_path)[0]["outcome"] == "fails"


def test_runs_too_short_to_test_anything_say_so_and_are_replaced_only_on_request(tmp_path, capsys):
    out, copy = tmp_path / "out", tmp_path / "copy"
    command = ["study", *TINY, "--out", str(out)]
    assert main(command) == 0
    output = capsys.readouterr().out
    assert "too mild" in output
    assert "needs more or longer runs" in output
    shutil.copytree(out, copy, ignore=shutil.ignore_patterns("*.html"))
    write_theory_report(copy)
    assert main(command) == 2
    assert main([*command, "--overwrite"]) == 0
    for name in ("results.json", "report.html"):
        assert (out / name).read_bytes() == (copy / name).read_bytes()


@pytest.mark.parametrize("content", ['{"format": 1, "test": {}}', "3", "{"])
def test_other_results_are_never_replaced(content, tmp_path, capsys):
    (tmp_path / "results.json").write_text(content)
    assert main(["study", *TINY, "--out", str(tmp_path), "--overwrite"]) == 2
    assert "is kept" in capsys.readouterr().err
    assert (tmp_path / "results.json").read_text() == content


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("convergence --kappas 0.5", "--kappas cannot be"),
        ("convergence --kappas", "--kappas cannot be"),
        ("convergence --steps 50", "T ≥ 125·M"),
        ("convergence --repeats 1", "--repeats cannot be 1"),
        ("heavy-tails --alphas 1", "greater than 1"),
        ("heavy-tails --alphas nan", "--alphas cannot be"),
        ("iterations --seed -1", "--seed cannot be"),
    ],
)
def test_bad_options_are_named_and_leave_no_folder(arguments, message, tmp_path, capsys):
    assert main(["study", *arguments.split(), "--out", str(tmp_path / "out")]) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("estimate", "text"),
    [
        ((0.07081, 0.06921, 0.07245), "0.0708 ± 0.0017"),
        ((1, 1 - 1e-12, 1 + 1e-12), "1.000 ± 0.001"),
        ((2874, 300, 5448), "2,900 ± 2,600"),
        ((42.5, 17.8, 175), "42.5 (17.8 to 175)"),
        ((4, 4, None), "over 4"),
        ((0.99991,) * 3, "0.9999"),
    ],
)
def test_an_estimate_is_shown_to_the_digits_that_its_error_allows(estimate, text):
    assert cell(dict(zip(("value", "low", "high"), estimate, strict=True))) == text


def test_no_slope_is_fitted_between_close_values():
    sections = convergence(steps=(4000, 4096), batch_sizes=(4,), kappas=(1, 1.01), repeats=8)
    assert {check.cases for check in sections[0].checks if check.measure == "slope"} == {0}
