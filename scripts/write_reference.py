"""Write docs/reference.md from the code. A test fails while the two differ."""

import inspect
import textwrap
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

from scotopic.cli.flags import arguments_by_command

PAGE = Path(__file__).parents[1] / "docs/reference.md"
MODULES = ("scotopic", "scotopic.methods", "scotopic.lightning")

_INTRODUCTION = """# Reference

All that is public, and so keeps working in later releases. `scotopic COMMAND --help` and Python's
`help` explain each part. `scripts/write_reference.py` writes this page."""


def call(name: str, function: Any, *, skip: int = 0) -> str:
    signature = inspect.signature(function)
    bare = [one.replace(annotation=one.empty) for one in signature.parameters.values()][skip:]
    shown = [one.replace(default=...) if inspect.isfunction(one.default) else one for one in bare]
    return f"{name}{inspect.Signature(shown)}".replace("Ellipsis", "...")


def members(kind: type) -> Iterator[str]:
    for name, value in vars(kind).items():
        if not name.startswith("_") and not hasattr(kind.__mro__[1], name):
            if inspect.isfunction(value):
                yield call(f".{name}", value, skip=1)
            elif isinstance(value, property):
                yield f".{name}"


def entry(name: str, value: Any) -> str:
    start = value.__init__ if inspect.isclass(value) else value
    ours = inspect.isfunction(start) and start.__module__.startswith("scotopic")
    plain = not ours or getattr(value, "_is_protocol", False)
    calls = [name if plain else call(name, value)]
    calls += members(value) if inspect.isclass(value) else []
    summary = " ".join((inspect.getdoc(value) or "").split("\n\n")[0].split())
    return f"- {', '.join(f'`{one}`' for one in calls)}  \n  {summary}"


def page() -> str:
    parts = [_INTRODUCTION]
    for module in map(import_module, MODULES):
        entries = (entry(name, getattr(module, name)) for name in module.__all__)
        parts += [f"## `{module.__name__}`", "\n".join(entries)]
    parts.append("## Commands")
    for command, arguments in arguments_by_command().items():
        usage = " ".join(["scotopic", command, *arguments])
        lines = textwrap.wrap(usage, 100, subsequent_indent="    ", break_on_hyphens=False)
        parts.append("\n".join(["```text", *lines, "```"]))
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
