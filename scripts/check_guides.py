"""Run the manual's guides as they are written, and check the figures that they show.

    python scripts/check_guides.py [GUIDE.md ...] [--jobs N] [--keep FOLDER]

Each guide runs offline, with one thread, in its own copy of the data from `guide_data.py`.
CONTRIBUTING.md describes how a guide marks its figures and their tolerances.
"""

import argparse
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
COMMAND_TIMEOUT = 900  # Seconds.

_NUMBER = r"-?\d+(?:,\d{3})*(?:\.\d+)?"
_STEP = re.compile(
    r"^```sh\n(?P<commands>.*?)\n```"
    r"|^```text\n(?P<output>.*?)\n```(?:\s*<!-- tolerance: (?P<tolerances>.*?) -->)?"
    rf"|(?P<figure>{_NUMBER})(?P<percent>%?)"
    rf"<!--\s+±\s*(?P<tolerance>{_NUMBER})\s+(?P<file>\S+)\s+(?P<keys>\S+)\s+-->"
    r"|(?P<stray><!--\s*(?:tolerance|±).*?-->)",
    re.DOTALL | re.MULTILINE,
)


class GuideError(Exception):
    """A command of a guide failed, or its results differ from what the guide shows."""


def check_guide(page: str, folder: Path) -> tuple[list[str], list[str]]:
    """Run the commands of the Markdown text `page` in `folder`, and check its figures.

    Return a line for each check that passed, and one for each problem. A wrong figure does not
    stop the guide, but a failed command does, because later commands need its files.
    """
    passed, problems, printed = [], [], ""
    steps = list(_STEP.finditer(page))
    for step in steps:
        try:
            if step["commands"]:
                commands = step["commands"].replace("\\\n", "").splitlines()
                printed = "".join(run_command(line, folder) for line in commands if line.strip())
            elif step["output"]:
                passed += check_output(step["output"], step["tolerances"], printed)
            elif step["figure"]:
                value = stored_value(folder / step["file"], step["keys"])
                value *= 100 if step["percent"] else 1
                tolerance = _number(step["tolerance"])
                passed.append(compare(value, step["figure"], tolerance, step["keys"]))
            else:
                raise GuideError(f"This comment follows no figure or output: {step[0]}")
        except GuideError as error:
            problems.append(str(error))
            if step["commands"]:
                break
    if not any(step["tolerances"] or step["figure"] for step in steps):
        problems.append("The guide shows no figure with a tolerance. Add at least one.")
    return passed, problems


def run_command(command: str, folder: Path) -> str:
    """Run `command` in `folder` with this interpreter's programs, and return all that it prints."""
    environment = os.environ | {
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")]),
        "OMP_NUM_THREADS": "1",
        "PYTHONIOENCODING": "utf-8",
        # An empty hub makes a guide that needs a download fail on every machine alike.
        "HF_HUB_OFFLINE": "1",
        "HF_HOME": str(folder / ".hub"),
        "SCOTOPIC_CACHE": str(folder / ".cache"),
    }
    try:
        process = subprocess.run(
            shlex.split(command, comments=True),
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            timeout=COMMAND_TIMEOUT,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise GuideError(f"`{command}` could not be run: {error}") from None
    with (folder / "output.log").open("a", encoding="utf-8") as log:
        log.write(f"$ {command}\n{process.stdout}")
    if process.returncode:
        raise GuideError(f"`{command}` exited with status {process.returncode}:\n{process.stdout}")
    return process.stdout


def check_output(shown: str, tolerances: str | None, printed: str) -> list[str]:
    """Check that each line of `shown` was `printed`, and return a line for each inexact figure.

    `tolerances` lists the figures that may differ, as in "93.8 ± 8, 76 ± 10". All other numbers and
    words must match exactly, except that "..." stands for any text.
    """
    allowed = dict(re.findall(rf"({_NUMBER}) ± ({_NUMBER})", tolerances or ""))
    if tolerances and len(allowed) != len(tolerances.split(", ")):
        raise GuideError(f'Cannot read "{tolerances}". List each figure once: 93.8 ± 8, 76 ± 10')
    if unknown := allowed.keys() - set(re.findall(_NUMBER, shown)):
        raise GuideError(f"A tolerance is given for {', '.join(unknown)}, which is not in: {shown}")
    passed = []
    for line in shown.splitlines():
        pattern, figures = "", []
        for part in re.split(rf"({_NUMBER}|\.\.\.|\s+)", line.strip()):
            if part in allowed:
                pattern += f"({_NUMBER})"
                figures.append(part)
            elif part == "...":
                pattern += ".*?"
            else:
                pattern += " +" if part.isspace() else re.escape(part)
        if not (match := re.search(rf"(?<![\d.]){pattern}(?!\.?\d)", printed)):
            raise GuideError(f"The guide shows `{line}`, but the output was:\n{printed}")
        for figure, value in zip(figures, match.groups(), strict=True):
            passed.append(compare(_number(value), figure, _number(allowed[figure]), line))
    return passed


def stored_value(file: Path, keys: str) -> float:
    """Read the number at the path `keys` in a JSON file, such as "checks/0/survival/size=3/kept".

    In a list, a key is either an index or conditions that select the first matching entry.
    """
    try:
        value: Any = json.loads(file.read_text("utf-8"))
        for key in keys.split("/"):
            if "=" in key:
                wanted = [condition.split("=") for condition in key.split(",")]
                value = next(row for row in value if all(row[k] == float(v) for k, v in wanted))
            else:
                value = value[int(key) if isinstance(value, list) else key]
        return float(value)
    except (OSError, LookupError, StopIteration, TypeError, ValueError) as error:
        raise GuideError(f"Cannot read {keys} in {file.name}: {error!r}") from None


def compare(value: float, figure: str, tolerance: float, context: str) -> str:
    """Describe how `value` compares with `figure`, and raise if it is outside the tolerance."""
    description = f"{value:.4g} for {figure} ± {tolerance:g} in `{context}`"
    if not abs(value - _number(figure)) <= tolerance + 1e-9:  # This form also rejects NaN.
        raise GuideError(f"Wrong figure: {description}")
    return description


def _number(text: str) -> float:
    return float(text.replace(",", ""))


def check_guides(guides: list[Path], root: Path, jobs: int) -> bool:
    """Check each guide in its own folder under `root`, print the results, and return success."""
    data = root / "data"
    data.mkdir(parents=True)
    run_command(shlex.join([sys.executable, str(ROOT / "scripts/guide_data.py")]), data)

    def check(guide: Path) -> bool:
        started = time.perf_counter()
        folder = shutil.copytree(data, root / guide.stem)
        passed, problems = check_guide(guide.read_text("utf-8"), folder)
        seconds = time.perf_counter() - started
        lines = [f"{guide.name} {'FAILED' if problems else 'passed'} in {seconds:.0f} s"]
        lines += [f"  ok: {line}" for line in passed] + [f"  error: {line}" for line in problems]
        print("\n".join(lines), flush=True)
        return not problems

    with ThreadPoolExecutor(jobs) as pool:
        return all(list(pool.map(check, guides)))


def main() -> int:
    parser = argparse.ArgumentParser(description="Run the guides, and check their figures.")
    parser.add_argument("guides", nargs="*", type=Path, help="default: docs/guide-*.md")
    parser.add_argument("--jobs", type=int, default=2, help="how many guides to run at once")
    parser.add_argument("--keep", type=Path, help="a new folder in which to keep the guides' files")
    arguments = parser.parse_args()
    if arguments.keep and arguments.keep.exists():
        parser.error(f"{arguments.keep} exists. Give --keep a new folder.")
    # The reverse order starts the two slowest guides first, so that both jobs end together.
    guides = arguments.guides or sorted(ROOT.glob("docs/guide-*.md"), reverse=True)
    with tempfile.TemporaryDirectory() as temporary:
        root = (arguments.keep or Path(temporary)).resolve()
        return 0 if check_guides(guides, root, arguments.jobs) else 1


if __name__ == "__main__":
    sys.exit(main())
