"""Generate the shell completion scripts that `scotopic --completion SHELL` prints.

The scripts are static, so that completion never waits for torch. tyro's own scripts are not used,
because they complete no file names after a command, and its zsh script cannot be sourced.
"""

from collections.abc import Sequence
from importlib import import_module
from typing import get_args

from tyro.conf import FlagCreatePairsOff, Positional

from scotopic.cli import COMMANDS, HELP_ALL
from scotopic.cli.parsing import Field
from scotopic.cli.study import STUDIES, commands
from scotopic.errors import InputError
from scotopic.options.checks import bare_type, flag

_BASH = """_scotopic() {{
    local word="${{COMP_WORDS[COMP_CWORD]}}" command="${{COMP_WORDS[1]}}" words=""
    if [ "$COMP_CWORD" = 1 ]; then
        words="{commands} --help --version"
    elif [ "$command" = study ] && [ "$COMP_CWORD" = 2 ]; then
        words="{studies}"
    elif [ "${{word#-}}" != "$word" ]; then
        [ "$command" = study ] && command="study ${{COMP_WORDS[2]}}"
        case "$command" in
{cases}
        esac
    fi
    COMPREPLY=($(compgen -W "$words" -- "$word"))
}}
complete -o default -F _scotopic scotopic"""
_ZSH = """(( $+functions[compdef] )) || { autoload -U compinit && compinit; }
autoload -U +X bashcompinit && bashcompinit
"""


def script(arguments: Sequence[str]) -> str:
    """Return the completion script for the shell that `arguments` name: bash, zsh or fish."""
    if list(arguments) not in (["bash"], ["zsh"], ["fish"]):
        raise InputError("--completion needs the name of a shell: bash, zsh or fish.")
    flags = {
        command: [argument for argument in (*names, "--help", HELP_ALL) if argument.startswith("-")]
        for command, names in arguments_by_command().items()
    }
    if arguments[0] == "fish":
        return _for_fish(flags)
    cases = (
        f'            "{name}") words="{" ".join(command_flags)}" ;;'
        for name, command_flags in flags.items()
    )
    bash = _BASH.format(
        commands=" ".join(COMMANDS), studies=" ".join(STUDIES), cases="\n".join(cases)
    )
    return _ZSH + bash if arguments[0] == "zsh" else bash


def _for_fish(flags: dict[str, list[str]]) -> str:
    """Return the fish completion script, given the flags of each command."""
    after, studies = "__fish_seen_subcommand_from", " ".join(STUDIES)
    lines = [
        f"-n __fish_use_subcommand -f -a '{' '.join(COMMANDS)}'",
        f"-n '{after} study; and not {after} {studies}' -f -a '{studies}'",
    ]
    for command, command_flags in flags.items():
        condition = "; and ".join(f"{after} {word}" for word in command.split())
        lines.append(f"-n '{condition}' " + " ".join(f"-l {flag[2:]}" for flag in command_flags))
    return "\n".join(f"complete -c scotopic {line}" for line in lines)


def arguments_by_command() -> dict[str, list[str]]:
    """Return the flags and positional arguments of every command.

    The keys are names such as `train` and `study widths`. Positional arguments are in capitals.
    """
    names = (name for name in COMMANDS if name != "study")
    fields_by_command = {name: import_module(f"scotopic.cli.{name}").FIELDS for name in names}
    fields_by_command |= {f"study {name}": commands()[name][0] for name in STUDIES}
    return {
        command: [spelling for entry in fields.items() for spelling in _spellings(*entry)]
        for command, fields in fields_by_command.items()
    }


def _spellings(name: str, field: Field) -> list[str]:
    """Return how a field is written on the command line: `NAME`, `--name`, or also `--no-name`."""
    marks = get_args(field[0])[1:]
    if any(mark is Positional for mark in marks):
        return [name.upper()]
    paired = bare_type(field[0]) is bool and not any(mark is FlagCreatePairsOff for mark in marks)
    return [flag(name), flag(f"no_{name}")] if paired else [flag(name)]
