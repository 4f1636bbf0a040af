"""The `scotopic study` command, which repeats experiments from papers.

Each study has a row in `STUDIES`, and an entry in the `COMMANDS` of a module in `cli/studies`. That
entry holds the study's flags, and a function that receives the values that are not None.
"""

from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from typing import TYPE_CHECKING

from scotopic.cli import COMMANDS, HELP_ALL, RESUME
from scotopic.errors import InputError, suggest

if TYPE_CHECKING:  # They are slow to import, and the list of studies needs neither.
    from scotopic.cli.parsing import Field
    from scotopic.options.checks import Options

STUDIES = {
    "sharpdro": "SharpDRO and its baselines, compared with Tables 1 and 2 of its supplement.",
    "convergence": "SharpDRO's convergence, compared with the bound in its Theorem 1.",
    "gradient-bounds": "A critic's gradient near the optimum: Lemmas 1 and 2, Theorem 1.",
    "iterations": "Steps to converge, with and without a critic: Theorems 2 and 3.",
    "gradient-flow": "The optimality gap under gradient flow: Theorems 4 and 5.",
    "heavy-tails": "Clipped and unclipped SGD under heavy tails: Theorems 6 and 7.",
    "widths": "The critic on two-layer networks of many widths: that paper's Figures 1 to 9.",
    "networks": "The critic on six deep networks, compared with that paper's Table 1.",
    "generalization": "The critic's generalization gap, compared with two measures of capacity.",
}

_HELP = "\n".join(
    [
        "usage: scotopic study NAME --out DIR [options]",
        "",
        COMMANDS["study"],
        "",
        *(f"  {name:<17}{summary}" for name, summary in STUDIES.items()),
        "",
        "For a study's options, run: scotopic study NAME --help",
    ]
)


def commands() -> "dict[str, tuple[Mapping[str, Field], Callable[[Options], None]]]":
    """Import the study modules, and return each study's flags and function by its name."""
    families = ("sharpdro", "theory", "regularization")
    modules = (import_module(f"scotopic.cli.studies.{name}") for name in families)
    return {name: entry for module in modules for name, entry in module.COMMANDS.items()}


def run(arguments: Sequence[str]) -> None:
    """Run the study that the first of `arguments` names, or list the studies for `--help`."""
    name = arguments[0] if arguments else ""
    if name in ("-h", "--help", HELP_ALL):
        print(_HELP)
        return
    if not name or name.startswith("-"):
        raise InputError(f"Name the study first, before its options: {', '.join(STUDIES)}.")
    if name not in STUDIES:
        raise InputError(f"There is no study {name!r}. {suggest(name, STUDIES)}")
    from scotopic.cli.parsing import parse  # Imported here, so that listing the studies stays fast.

    fields, run_study = commands()[name]
    values = parse(f"study {name}", fields, arguments[1:], STUDIES[name])
    try:
        run_study({flag: value for flag, value in values.items() if value is not None})
    except KeyboardInterrupt as stop:
        if "resume" in fields:
            stop.add_note(RESUME)
        raise
