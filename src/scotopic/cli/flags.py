"""Every command's arguments, as its parser has them."""

from importlib import import_module
from typing import get_args

from tyro.conf import FlagCreatePairsOff, Positional

from scotopic.cli import COMMANDS
from scotopic.cli.parsing import Field
from scotopic.cli.study import STUDIES
from scotopic.options.checks import bare_type, flag


def arguments_by_command() -> dict[str, list[str]]:
    """Under names such as `train` and `study widths`. Positional ones are in capitals."""
    modules = {name: name for name in COMMANDS if name != "study"}
    modules |= {f"study {name}": f"studies.{name.replace('-', '_')}" for name in STUDIES}
    return {
        command: [
            spelling
            for name, field in import_module(f"scotopic.cli.{module}").FIELDS.items()
            for spelling in _spellings(name, field)
        ]
        for command, module in modules.items()
    }


def _spellings(name: str, field: Field) -> list[str]:
    marks = get_args(field[0])[1:]
    if any(mark is Positional for mark in marks):
        return [name.upper()]
    paired = bare_type(field[0]) is bool and not any(mark is FlagCreatePairsOff for mark in marks)
    return [flag(name), flag(f"no_{name}")] if paired else [flag(name)]
