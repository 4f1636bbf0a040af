import io
import json
import re
import shutil
import subprocess
import sys
from importlib.metadata import version

import numpy as np
import pytest

from scotopic.cli import main
from scotopic.cli.completion import arguments_by_command

from helpers import arrays


def test_the_version(capsys):
    assert main(["--version"]) == 0
    assert capsys.readouterr().out == f"scotopic {version('scotopic')}\n"


@pytest.mark.parametrize("command", ["train", "predict", "study widths"])
def test_the_listed_flags_are_those_of_the_help(command, capsys):
    with pytest.raises(SystemExit):
        main([*command.split(), "--help-all"])
    starts = re.findall(r"(?m)^\W (--[\w-]+)(?:, (--no-[\w-]+))?", capsys.readouterr().out)
    listed = {name for name in arguments_by_command()[command] if name.startswith("-")}
    assert listed == {name for pair in starts for name in pair if name}


@pytest.mark.parametrize("command", ["train", "evaluate", "compare", "diagnose"])
def test_the_short_help_fits_a_screen_or_two_and_points_to_the_rest(command, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    with pytest.raises(SystemExit) as stop:
        main([command, "photos", "--read-noise", "2", "--help"])
    text = capsys.readouterr().out
    assert stop.value.code == 0
    assert len(text.splitlines()) <= 70
    assert "--help-all" in text
    assert "--out" in text
    assert "--read-noise" not in text


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("tr", "train"),
        ("train photos --no-deg", "--no-degrade"),
        ("study heavy", "heavy-tails"),
        ("study widths --wid", "--widths"),
        ("predict --deg", ""),
    ],
)
def test_bash_completes(typed, offered, capsys):
    assert main(["--completion", "bash"]) == 0
    ask = f"COMP_WORDS=(scotopic {typed}); COMP_CWORD={len(typed.split())}; _scotopic"
    script = f"{capsys.readouterr().out}\n{ask}; echo ${{COMPREPLY[@]}}"
    assert subprocess.check_output(["bash", "-c", script], text=True).strip() == offered


def test_a_narrow_encoding_gets_escapes_in_place_of_a_crash(monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(pipe := io.BytesIO(), "cp1252"))
    np.savez("cats.npz", **arrays() | {"classes": np.array(["猫", "b", "c"])})
    assert main(["inspect", "cats.npz"]) == 0
    assert rb"\u732b" in pipe.getvalue()


def test_a_narrow_terminal_folds_long_names_and_cuts_none(monkeypatch, capsys):
    monkeypatch.setenv("COLUMNS", "40")
    np.savez("long.npz", **arrays() | {"classes": np.array(["x" * 60 + end for end in "JQZ"])})
    assert main(["inspect", "long.npz"]) == 0
    assert re.findall("x([JQZ])", capsys.readouterr().out) == list("JQZ")


@pytest.mark.parametrize(
    ("line", "flag"),
    [
        ("train data.npz --out o --group a --group b", "--group"),
        ("train data.npz --out o --report_by=a --report-by b", "--report-by"),
        ("train data.npz --out o --photons 5 4 3 2 1 --photons 9 4 3 2 1", "--photons"),
        ("compare data.npz --out o --methods erm --methods sam", "--methods"),
        ("corrupt data.npz o --severity 1 --severity 2", "--severity"),
        ("study widths --out o --seeds 0 --seeds 1", "--seeds"),
    ],
)
def test_a_repeated_list_is_refused_in_place_of_dropping_the_first(line, flag, capsys):
    assert main(line.split()) == 2
    assert f"{flag} is given more than once. Put all its values" in capsys.readouterr().err


def test_of_a_repeated_value_the_last_counts_and_a_note_says_so(capsys):
    line = "inspect data.npz --json --image-size 8 --image-size 12 --json"
    assert main(line.split()) == 0
    out, err = capsys.readouterr()
    assert json.loads(out)["training"]["image_size"] == "12x12"
    assert re.findall("warning: (.*) is given more than once", err) == ["--image-size"]


def test_an_unknown_shell_is_refused(capsys):
    assert main(["--completion", "csh"]) == 2
    assert "bash, zsh or fish" in capsys.readouterr().err


@pytest.mark.skipif(sys.platform == "win32", reason="Windows reports a closed pipe otherwise")
@pytest.mark.parametrize("line", ["--help", "inspect data.npz"], ids=["text", "table"])
def test_a_closed_pipe_ends_it_quietly(line, monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    late = f"import sys, scotopic.cli as cli; sys.stdin.read(); sys.exit(cli.main({line.split()}))"
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", late], **pipes) as process:
        process.stdout.close()
        process.stdin.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)
