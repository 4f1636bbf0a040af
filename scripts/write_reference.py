"""Write docs/reference.md and docs/defaults.md from the code. A test fails while they differ."""

import inspect
import textwrap
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

from scotopic.cli.completion import arguments_by_command
from scotopic.options.checks import flag
from scotopic.planning.recipes import OWN_DEFAULTS, SHARED, Defaults, always, spelt
from scotopic.tasks.registry import TASKS

PAGE = Path(__file__).parents[1] / "docs/reference.md"
DEFAULTS_PAGE = PAGE.with_name("defaults.md")
MODULES = ("scotopic", "scotopic.methods", "scotopic.lightning")

_INTRODUCTION = """# Reference

All that is public, and so keeps working in later releases. `scotopic COMMAND --help-all` and
Python's `help` explain each part. `scripts/write_reference.py` writes this page.

The `SCOTOPIC_` variables are public too, as are the files and keys in this manual.
Later releases may add keys, columns and options, and change what `auto` resolves to."""

_DEFAULTS_INTRODUCTION = """# Defaults

An option of `train` that you leave out takes the first value here that applies: the task's, and
then those for every task, which end with the SharpDRO paper's. "The paper's benchmark" is a run
with `--mix poisson`. [Dark frames](night.md#how-auto-chooses) describes what `auto` measures, and a
run's `config.toml` holds what it got. `scripts/write_reference.py` writes this page."""

# A class's members are public only if they are listed here.
_ADVERSARY = "weights observe"
_MEMBERS = {
    "NoiseEstimate": "problem gain read_noise black_level intercept encoding notes means "
    "variances sensor",
    "Prediction": "path label confidence trusted reason top box burst time",
    "Burst": "number camera start frames label confidence trusted reason counts",
    "Restored": "path output",
    "Predictor": "__call__ stream predict",
    "Run": "folder results history",
    "Step": "__call__ state_dict load_state_dict method clip skipped",
    "Gradient": "tensors norm dot with_norm",
    "GroupDRO": _ADVERSARY,
    "Method": "gradient measure record groups needs_groups needs_logits balanced search remedy",
    "Passes": "groups parameters mean_loss weighted_loss risk sampled_gradient mean_of outputs "
    "add_up require",
    "SharpDRO": _ADVERSARY,
}
_NOT_MADE_BY_USERS = ("Burst", "NoiseEstimate", "Passes", "Prediction", "Restored")
_RETURNED = """A pass has `.gradient` and `.values`, of which `"loss"` is one.
A batch has `.views`, `.targets`, `.groups`, `.weights` and `.ids`."""


def call(name: str, function: Any, *, skip: int = 0) -> str:
    signature = inspect.signature(function)
    bare = [one.replace(annotation=one.empty) for one in signature.parameters.values()][skip:]
    shown = [one.replace(default=...) if inspect.isfunction(one.default) else one for one in bare]
    return f"{name}{inspect.Signature(shown)}".replace("Ellipsis", "...")


def member(kind: type, name: str) -> str:
    value = getattr(kind, name, None)
    return call(f".{name}", value, skip=1) if inspect.isfunction(value) else f".{name}"


def entry(name: str, value: Any) -> str:
    start = value.__init__ if inspect.isclass(value) else value
    ours = inspect.isfunction(start) and start.__module__.startswith("scotopic")
    plain = not ours or name in _NOT_MADE_BY_USERS
    calls = [name if plain else call(name, value)]
    calls += [member(value, one) for one in _MEMBERS.get(name, "").split()]
    summary = " ".join((inspect.getdoc(value) or "").split("\n\n")[0].split())
    if summary.endswith((":", ",")):  # It leads into a formula.
        summary = f"{summary[:-1]}…"
    return f"- {', '.join(f'`{one}`' for one in calls)}  \n  {summary}"


def defaults_page() -> str:
    def section(title: str, rows: Sequence[Defaults]) -> str:
        lines = [f"## {title}", "", "| Option | Default | When |", "|---|---|---|"]
        for name in (name for name in OWN_DEFAULTS if any(name in row.values for row in rows)):
            cases = [row for row in rows if name in row.values]
            for place, row in enumerate(cases):
                when = row.when or ("otherwise" if place else "")
                option = "" if place else f"`{flag(name)}`"
                lines.append(f"| {option} | {spelt(row.values[name])} | {when} |")
        return "\n".join(lines)

    own = {
        k: v for k, v in OWN_DEFAULTS.items() if v is not None and k not in ("precision", "compile")
    }
    parts = [section(f"To {name}", task.recipe.rows) for name, task in TASKS.items()]
    parts.append(section("For every task", [*SHARED, Defaults("", always, own)]))
    return "\n\n".join([_DEFAULTS_INTRODUCTION, *parts]) + "\n"


def page() -> str:
    parts = [_INTRODUCTION]
    for module in map(import_module, MODULES):
        entries = (entry(name, getattr(module, name)) for name in module.__all__)
        parts += [f"## `{module.__name__}`", "\n".join(entries)]
        parts += [_RETURNED] * (module.__name__ == "scotopic.methods")
    parts.append("## Commands")
    for command, arguments in arguments_by_command().items():
        usage = " ".join(["scotopic", command, *arguments])
        lines = textwrap.wrap(usage, 100, subsequent_indent="    ", break_on_hyphens=False)
        parts.append("\n".join(["```text", *lines, "```"]))
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
    DEFAULTS_PAGE.write_text(defaults_page(), "utf-8")
