"""The command line: it parses the arguments, calls the library and prints the results.

This file imports nothing heavy, so that `scotopic --help` answers at once. Each command's module
imports its library function, and with it torch, only after the arguments have been checked.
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
from scotopic.options.process import check_single_process, keep_freed_memory

COMMANDS = {
    "demo": "Train a night classifier and denoise a movie, offline, on sample data.",
    "inspect": "Summarise a data set, and list any problems with it.",
    "train": "Train a model that is robust in the dark, and report its scores.",
    "evaluate": "Score any model on subsets of the data, and at each noise level.",
    "predict": "Label images and videos, or restore images, with a trained model.",
    "denoise": "Denoise a picture, stack or movie, and report how much signal is kept.",
    "review": "Find labels that may be wrong, and the frames to label next.",
    "export": "Write a model that runs without scotopic: ONNX, or a bioimage.io package.",
    "compare": "Train several methods with several seeds, and rank them.",
    "corrupt": "Write corrupted copies of image files, or a sheet of all severities.",
    "diagnose": "Measure a model's sharpness, curvature, calibration and OOD scores.",
    "study": "Repeat a paper's experiments, and compare with its published results.",
    "cache": "Show the disk space that cached images take, or delete them.",
}

HELP_ALL = "--help-all"
RESUME = "To continue from the last finished epoch, add --resume."

_RESUMABLE_COMMANDS = ("train", "compare")
_TRAINING_COMMANDS = (*_RESUMABLE_COMMANDS, "demo", "study")
# These commands print little, so their warnings stay on screen and are not repeated at the end.
_BRIEF_COMMANDS = ("corrupt", "export", "inspect")
_MAX_REPEATED_WARNINGS = 20
_CLOSED_PIPE = 141  # The status that shells report for SIGPIPE, a signal that Windows lacks.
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
    """The exception raised on SIGTERM, so that the signal is handled like Ctrl-C."""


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
    # The reader closed the pipe. Redirect the output, because Python flushes it again at exit.
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _CLOSED_PIPE
    except SystemExit as stop:
        # If rich hits the closed pipe first, it exits with status 1.
        if isinstance(stop.__context__, BrokenPipeError):
            return _CLOSED_PIPE
        raise
    except TrainingError as error:
        return _fail(f"error: {error}", 1)
    except MemoryError:
        return _fail("error: Memory ran out. Close other programs, or give less data at once.", 1)
    except OSError as error:
        advice = _resume_advice(arguments) if name in _RESUMABLE_COMMANDS else ""
        return _fail(f"error: {_explain_os_error(error, advice)}", 1)
    except KeyboardInterrupt as stop:
        resumes = name in _RESUMABLE_COMMANDS or RESUME in getattr(stop, "__notes__", ())
        advice = f" {_resume_advice(arguments)}" if resumes else ""
        number = signal.SIGTERM if isinstance(stop, _Terminated) else signal.SIGINT
        return _fail(f"Stopped.{advice}", 128 + number)
    return 0


def _run(name: str, arguments: Sequence[str]) -> None:
    """Run the command `name`, or handle a top-level flag such as `--version`."""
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
            check_single_process(name)
        with (
            _command_context(name),
            keep_freed_memory() if name in _TRAINING_COMMANDS else nullcontext(),
        ):
            import_module(f"scotopic.cli.{name}").run(arguments)


def _resume_advice(arguments: Sequence[str]) -> str:
    """Return the sentence that tells the user how to resume the command with these `arguments`."""
    overwriting = "--overwrite" in arguments
    return (
        RESUME.replace("add --resume", "give --resume in place of --overwrite")
        if overwriting
        else RESUME
    )


def _explain_os_error(error: OSError, advice: str) -> str:
    """Describe an `OSError`. For a common cause, add a remedy and then `advice`."""
    if error.errno not in _REMEDIES:
        return str(error)
    place = f": {error.filename}" if error.filename else ""
    return f"{error.strerror}{place}. {_REMEDIES[error.errno]} {advice}".strip()


def _fail(message: str, status: int) -> int:
    """Print `message` on standard error, and return the exit `status`."""
    print(message, file=sys.stderr)
    return status


class _MessageHandler(logging.StreamHandler[TextIO]):
    """A log handler that prints each distinct message only once.

    The runs of a comparison share their data, and would otherwise repeat the same messages.
    """

    def __init__(self) -> None:
        super().__init__()
        self.lines: dict[str, int] = {}  # The log level of each line printed so far.

    def format(self, record: logging.LogRecord) -> str:
        return as_line(record)

    def emit(self, record: logging.LogRecord) -> None:
        """Print `record`, unless the same line has been printed before."""
        if (line := as_line(record)) not in self.lines:
            self.lines[line] = record.levelno
            super().emit(record)

    def repeat_warnings(self) -> None:
        """Print the warnings again at the end of a command, since they may have scrolled away."""
        warnings = [line for line, level in self.lines.items() if level >= logging.WARNING]
        sys.stdout.flush()
        for line in warnings[:_MAX_REPEATED_WARNINGS]:
            print(line, file=sys.stderr)
        if rest := len(warnings[_MAX_REPEATED_WARNINGS:]):
            print(f"warning: {rest:,} more warnings are above.", file=sys.stderr)


@contextmanager
def _command_context(name: str) -> Iterator[None]:
    """Print log messages and treat SIGTERM like Ctrl-C while the command `name` runs."""

    def terminate(number: int, frame: FrameType | None) -> None:
        raise _Terminated

    logging.getLogger("scotopic").addHandler(messages := _MessageHandler())
    previous_handler = signal.signal(signal.SIGTERM, terminate)
    try:
        yield
        if name not in _BRIEF_COMMANDS:
            messages.repeat_warnings()
    finally:
        signal.signal(signal.SIGTERM, previous_handler)
        logging.getLogger("scotopic").removeHandler(messages)
