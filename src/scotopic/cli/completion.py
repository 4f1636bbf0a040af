"""`scotopic --completion SHELL`. The script is static, so that completing never waits for torch.

tyro can write one for a single parser, and each of our commands has its own.
"""

from collections.abc import Sequence

from scotopic.cli import COMMANDS
from scotopic.cli.study import STUDIES
from scotopic.errors import InputError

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
    if list(arguments) not in (["bash"], ["zsh"], ["fish"]):
        raise InputError("--completion needs the name of a shell: bash, zsh or fish.")
    from scotopic.cli.flags import arguments_by_command  # It imports torch.

    flags = {
        command: [one for one in (*names, "--help") if one.startswith("-")]
        for command, names in arguments_by_command().items()
    }
    if arguments[0] == "fish":
        return _for_fish(flags)
    cases = (f'            "{name}") words="{" ".join(own)}" ;;' for name, own in flags.items())
    bash = _BASH.format(
        commands=" ".join(COMMANDS), studies=" ".join(STUDIES), cases="\n".join(cases)
    )
    return _ZSH * (arguments[0] == "zsh") + bash


def _for_fish(flags: dict[str, list[str]]) -> str:
    after, studies = "__fish_seen_subcommand_from", " ".join(STUDIES)
    lines = [
        f"-n __fish_use_subcommand -f -a '{' '.join(COMMANDS)}'",
        f"-n '{after} study; and not {after} {studies}' -f -a '{studies}'",
    ]
    for command, own in flags.items():
        seen = "; and ".join(f"{after} {word}" for word in command.split())
        lines.append(f"-n '{seen}' " + " ".join(f"-l {flag[2:]}" for flag in own))
    return "\n".join(f"complete -c scotopic {line}" for line in lines)
