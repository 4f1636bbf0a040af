"""The command line: arguments in, a library call, a table out.

This file imports only the standard library, so that `scotopic --help` answers at once. A
command's file imports its verb, and with it torch, only after the arguments have been checked.
"""

import errno
import io
import logging
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from importlib import import_module
from types import FrameType
from typing import TextIO

from scotopic.errors import InputError, TrainingError, suggest
from scotopic.messages import as_line
from scotopic.options.process import check_alone, memory_kept

COMMANDS = {
    "demo": "Compare plain and robust training on bundled images, offline.",
    "inspect": "Show what a data set holds, and what is wrong with it.",
    "train": "Train a model that holds up in the dark, and report how well.",
    "evaluate": "Score any model in real slices of the data, and at each severity.",
    "predict": "Label images and videos, or restore images, with a trained model.",
    "denoise": "Denoise a picture, a stack or a movie in one step, and report what survives.",
    "review": "Find labels that may be wrong, and the frames to label next.",
    "export": "Write a model that runs without scotopic: ONNX, or a bioimage.io package.",
    "compare": "Train several methods with several seeds, and say which is ahead.",
    "corrupt": "Write corrupted copies of image files, or a sheet of all severities.",
    "diagnose": "Measure a model's sharpness, curvature, calibration and OOD scores.",
    "study": "Repeat a paper's experiments, beside its own figures.",
    "cache": "Show how much disk the decoded images take, or delete them.",
}

HELP_ALL = "--help-all"
RESUME = "To continue from the last finished epoch, add --resume."

_RESUMING = ("train", "compare")
_TRAINING = (*_RESUMING, "demo", "study")
_BRIEF = ("corrupt", "export", "inspect")  # Their warnings cannot have scrolled away.
_MOST_REPEATED = 20
_CLOSED_PIPE = 141  # As shells report SIGPIPE, which Windows lacks.
_REMEDIES = {
    errno.ENOSPC: "Make room on that disk.",
    errno.EDQUOT: "Make room on that disk.",
    errno.EROFS: "Make it writable, or move the folder to where you may write.",
    errno.EACCES: "Check its permissions, and close any program that holds it.",
    errno.ENOENT: "If it or its folder was moved meanwhile, put it back.",
}

_HELP = "\n".join(
    [
        "usage: scotopic COMMAND [options]",
        "",
        "Train image models that hold up on their worst inputs: dark, noisy frames.",
        "",
        *(f"  {name:<10}{summary}" for name, summary in COMMANDS.items()),
        "",
        "For a command's options, run: scotopic COMMAND --help",
        "Also: scotopic --version, and scotopic --completion bash|zsh|fish",
    ]
)


class _Terminated(KeyboardInterrupt):
    """SIGTERM, handled as Ctrl-C is."""


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return the exit status."""
    arguments = sys.argv[1:] if arguments is None else arguments
    if not arguments:
        return _fail(_HELP, 2)
    name = arguments[0]
    if isinstance(sys.stdout, io.TextIOWrapper):  # On Windows, a pipe has a narrow encoding.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        _run(name, arguments[1:])
        sys.stdout.flush()
    except InputError as error:
        return _fail(f"error: {error}", 2)
    except BrokenPipeError:  # The reader has had enough. Python would flush again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _CLOSED_PIPE
    except SystemExit as stop:
        if isinstance(stop.__context__, BrokenPipeError):  # rich meets it first, and exits with 1.
            return _CLOSED_PIPE
        raise
    except TrainingError as error:
        return _fail(f"error: {error}", 1)
    except MemoryError:
        return _fail("error: Memory ran out. Close other programs, or give less data at once.", 1)
    except OSError as error:
        advice = _resuming(arguments) if name in _RESUMING else ""
        return _fail(f"error: {_explained(error, advice)}", 1)
    except KeyboardInterrupt as stop:
        resumes = name in _RESUMING or RESUME in getattr(stop, "__notes__", ())
        advice = f" {_resuming(arguments)}" if resumes else ""
        number = signal.SIGTERM if isinstance(stop, _Terminated) else signal.SIGINT
        return _fail(f"Stopped.{advice}", 128 + number)
    return 0


def _run(name: str, arguments: Sequence[str]) -> None:
    if name in ("-h", "--help", HELP_ALL):
        print(_HELP)
    elif name == "--version":
        print(f"scotopic {import_module('importlib.metadata').version('scotopic')}")
    elif name == "--completion":
        print(import_module("scotopic.cli.completion").script(arguments))
    elif name not in COMMANDS:
        raise InputError(f"There is no command {name!r}. {suggest(name, COMMANDS)}")
    else:
        if name != "train":
            check_alone(name)
        with _as_a_command(name), memory_kept() if name in _TRAINING else nullcontext():
            import_module(f"scotopic.cli.{name}").run(arguments)


def _resuming(arguments: Sequence[str]) -> str:
    instead = "--overwrite" in arguments
    return (
        RESUME.replace("add --resume", "give --resume in place of --overwrite")
        if instead
        else RESUME
    )


def _explained(error: OSError, advice: str) -> str:
    if error.errno not in _REMEDIES:
        return str(error)
    place = f": {error.filename}" if error.filename else ""
    return f"{error.strerror}{place}. {_REMEDIES[error.errno]} {advice}".strip()


def _fail(message: str, status: int) -> int:
    print(message, file=sys.stderr)
    return status


class _Messages(logging.StreamHandler[TextIO]):
    """Print each message once, since the runs of a comparison all notice the same things."""

    def __init__(self) -> None:
        super().__init__()
        self.lines: dict[str, int] = {}  # With their levels.

    def format(self, record: logging.LogRecord) -> str:
        return as_line(record)

    def emit(self, record: logging.LogRecord) -> None:
        if (line := as_line(record)) not in self.lines:
            self.lines[line] = record.levelno
            super().emit(record)

    def repeat_warnings(self) -> None:
        warnings = [line for line, level in self.lines.items() if level >= logging.WARNING]
        sys.stdout.flush()
        for line in warnings[:_MOST_REPEATED]:
            print(line, file=sys.stderr)
        if rest := len(warnings[_MOST_REPEATED:]):
            print(f"warning: {rest:,} more warnings are above.", file=sys.stderr)


@contextmanager
def _as_a_command(name: str) -> Iterator[None]:
    def terminate(number: int, frame: FrameType | None) -> None:
        raise _Terminated

    logging.getLogger("scotopic").addHandler(messages := _Messages())
    before = signal.signal(signal.SIGTERM, terminate)
    try:
        yield
        if name not in _BRIEF:
            messages.repeat_warnings()
    finally:
        signal.signal(signal.SIGTERM, before)
        logging.getLogger("scotopic").removeHandler(messages)
