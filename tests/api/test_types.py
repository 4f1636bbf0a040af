"""Tests of the public interface as an editor and a type checker see it."""

import inspect
import re
import subprocess
import sys
from pathlib import Path
from typing import get_type_hints

import pytest

import scotopic.lightning
from scotopic.api.inspect import INSPECT_OPTIONS
from scotopic.options import keywords
from scotopic.options.checks import choices_of
from scotopic.options.evaluate import (
    EVALUATE_OPTIONS,
    FOREIGN_OPTIONS,
    RUN_OPTIONS,
    THRESHOLD_OPTIONS,
)
from scotopic.options.predict_and_review import REVIEW_OPTIONS
from scotopic.planning.user_options import TRAIN_OPTIONS

ROOT = Path(__file__).parents[2]
OPTIONS = {
    keywords.TrainKeywords: TRAIN_OPTIONS,
    keywords.CompareKeywords: {
        name: kind
        for name, kind in TRAIN_OPTIONS.items()
        if name not in ("method", "seed", "budget")
    },
    keywords.EvaluateKeywords: EVALUATE_OPTIONS | FOREIGN_OPTIONS | THRESHOLD_OPTIONS,
    keywords.DiagnoseKeywords: RUN_OPTIONS | {"allow_code": bool},
    keywords.InspectKeywords: INSPECT_OPTIONS,
    keywords.ReviewKeywords: REVIEW_OPTIONS,
}

SCRIPT = """
import numpy as np
import scotopic

images, labels = np.zeros((60, 8, 8), np.uint8), np.arange(60) % 2
run = scotopic.train((images, labels), "run", epochs=2, group=labels, corruption=["night", "fog"])
worst: float = run.results["test"]["worst"]
loss: float = run.history[-1]["train_loss"]
mean: float = scotopic.evaluate(run, "photos", "scores", report_by="site")["test"]["mean"]
name: str = scotopic.load(run).classes[0]
label: str = scotopic.Predictor(run)("cat.png").label
confidence: float = scotopic.predict(run, "photos")[0].confidence

scotopic.train("photos", "run", epoch=2)  # wrong
scotopic.train("photos", "run", epochs="2")  # wrong
scotopic.train("photos", "run", optimizer="adam")  # wrong
scotopic.evaluate(run, "photos", "scores", epochs=2)  # wrong
scotopic.compare("photos", "comparison", seed=2)  # wrong
run.results["tset"]  # wrong
run.results["test"]["wrost"]  # wrong
run.history[-1]["loss"]  # wrong
scotopic.compare("photos", "comparison")["arm"]  # wrong
scotopic.diagnose(run)["modles"]  # wrong
scotopic.inspect("photos")["problem"]  # wrong
scotopic.review(run, "photos", "review")["wrong_label"]  # wrong
scotopic.predict(run, "photos")[0].lable  # wrong
scotopic.Predictor(run)("cat.png").confidense  # wrong
"""


@pytest.mark.parametrize("typed", OPTIONS, ids=lambda typed: typed.__name__)
def test_the_typed_keywords_are_the_options_with_their_choices(typed):
    stated = {name: choices_of(kind) for name, kind in get_type_hints(typed).items()}
    assert stated == {name: choices_of(kind) for name, kind in OPTIONS[typed].items()}


def public_functions():
    for module in (scotopic, scotopic.methods, scotopic.lightning):
        for value in (getattr(module, name) for name in module.__all__):
            members = vars(value).items() if inspect.isclass(value) else [("", value)]
            for name, member in members:
                function = member.fget if isinstance(member, property) else member
                public = not name.startswith("_") or name in ("__init__", "__call__")
                # PyTorch declares its hooks for extra state with Any.
                if public and inspect.isfunction(function) and not name.endswith("extra_state"):
                    yield function


def test_no_public_signature_has_any():
    signatures = {item.__qualname__: str(inspect.signature(item)) for item in public_functions()}
    assert {"train", "Run.results", "Step.__call__"} <= signatures.keys()
    assert {name: text for name, text in signatures.items() if re.search(r"\bAny\b", text)} == {}


def test_mypy_accepts_a_users_script_and_rejects_each_misspelling(tmp_path):
    (script := tmp_path / "script.py").write_text(SCRIPT)
    # The project's settings are strict too, and with them mypy reuses the cache of `make lint`.
    command = [sys.executable, "-m", "mypy", str(script)]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    rejected = {int(line) for line in re.findall(r"script\.py:(\d+): error", done.stdout)}
    wrong = {n for n, line in enumerate(SCRIPT.splitlines(), 1) if line.endswith("# wrong")}
    assert rejected == wrong, done.stdout
