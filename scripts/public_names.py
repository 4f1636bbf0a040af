"""Add today's public names to tests/stored/names.txt, which only ever grows.

They are the reference's names, parameters and flags, and the keys of the recorded runs' results.
"""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from record_runs import everything, keys_of

ROOT = Path(__file__).parents[1]
NAMES = ROOT / "tests/stored/names.txt"

Names = dict[str, set[str]]  # By what they belong to: a function, a class, a command or a file.


def in_reference(page: str) -> Iterator[tuple[str, set[str]]]:
    for entry in re.findall(r"(?m)^- (`.*`)", page):
        name, *parts = re.findall(r"(?<=[`(.])[A-Za-z_]\w*|(?<=, )\w+|(?<=\*)\w+", entry)
        yield name, {name, *parts}
    for usage in re.findall(r"(?s)```text\n(.*?)```", page):
        command = re.match(r"scotopic (study \S+|\S+)", usage)[1]  # type: ignore[index]
        yield f"scotopic {command}", {command.split()[-1], *re.findall(r"--[\w-]+", usage)}


def reference_text() -> str:
    """Return the reference pages that list the public names and flags."""
    pages = (ROOT / "docs/reference" / name for name in ("api.md", "commands.md"))
    return "".join(page.read_text("utf-8") for page in pages)


def current(runs: Iterable[dict[str, Any]]) -> Names:
    names = dict(in_reference(reference_text()))
    for run in runs:
        for file, content in run.items():
            if keys := set(keys_of(content)):
                names.setdefault(f"keys of {file}", set()).update(keys)
    return names


def recorded() -> Names:
    lines = (line.split(": ") for line in NAMES.read_text("utf-8").splitlines())
    return {owner: set(names.split()) for owner, names in lines}


def unexplained(before: Names, now: Names, changelog: str) -> list[str]:
    """The names that have gone with no upgrade step in the `changelog`."""
    steps = " ".join(re.findall(r"(?ms)^### Upgrading\n(.*?)(?=^#|\Z)", changelog))
    gone = " ".join(re.findall(r"(?m)^.*\b(?:removed|renamed)\b.*$", steps))
    return [
        f"{owner}: {name}"
        for owner, names in before.items()
        for name in sorted(names - now.get(owner, set()))
        if f"`{name}`" not in gone
    ]


if __name__ == "__main__":
    before, now = recorded(), current(everything().values())
    both = {owner: before.get(owner, set()) | now.get(owner, set()) for owner in before | now}
    text = "".join(f"{owner}: {' '.join(sorted(names))}\n" for owner, names in both.items())
    NAMES.write_text(text, "utf-8")
