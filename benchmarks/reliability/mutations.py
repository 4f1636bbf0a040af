"""Check that the tests catch deliberate errors in a copy of the methods' mathematics.

python benchmarks/reliability/mutations.py
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[2]

# The file, what it says, and what it says instead.
ERRORS = {
    "ε points downhill": ("methods/gradient.py", "length / norm", "-length / norm"),
    "SharpDRO drops g₁": ("methods/sharpdro.py", "first.gradient + second", "second"),
    "ω falls with the loss": ("methods/adversary.py", "weights + self.eta", "weights - self.eta"),
    "ω is not detached": ("methods/adversary.py", "group_losses.detach()", "group_losses"),
    "θ is not restored": (
        "training/passes.py",
        "stack.enter_context(preserved(lambda: self._parameters))",
        "pass",
    ),
    "The second pass moves BatchNorm": ("training/passes.py", "if self.done:", "if False:"),
    "The OOD score has the wrong sign": (
        "methods/sharpdro_agnostic.py",
        'first.values["confidence"] - perturbed["confidence"]',
        'perturbed["confidence"] - first.values["confidence"]',
    ),
    "IRM squares one half": ("methods/irm.py", "means[1::2]", "means[0::2]"),
    "The penalty has no gradient": (
        "methods/wasserstein.py",
        "(norms - 1)",
        "(norms.detach() - 1)",
    ),
    "The model descends the critic's score": ("methods/critic.py", "-scores(", "scores("),
}


def first_failure(source: Path) -> str | None:
    tests = "tests/methods/test_transcriptions.py", "tests/training/test_step.py", "tests/methods"
    command = [sys.executable, "-m", "pytest", "-qx", "--tb=no", "--keep-duplicates", *tests]
    environment = os.environ | {"PYTHONPATH": str(source), "PYTHONDONTWRITEBYTECODE": "1"}
    ended = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    if ended.returncode > 1:
        raise SystemExit(ended.stdout + ended.stderr)
    found = re.search(r"FAILED (\S+)", ended.stdout)
    return found and found[1]


def main() -> None:
    missed = 0
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "src")
        shutil.copytree(ROOT / "src", source, ignore=shutil.ignore_patterns("__pycache__"))
        if failure := first_failure(source):
            raise SystemExit(f"{failure} fails without any error put in.")
        for title, (name, right, wrong) in ERRORS.items():
            file = source / "scotopic" / name
            text = file.read_text("utf-8")
            assert text.count(right) == 1, f"{name} no longer says {right} once."
            file.write_text(text.replace(right, wrong), "utf-8")
            failure = first_failure(source)
            file.write_text(text, "utf-8")
            missed += failure is None
            print(f"{title}: {failure or 'MISSED'}", flush=True)
    sys.exit(f"{missed} missed." if missed else 0)


if __name__ == "__main__":
    main()
