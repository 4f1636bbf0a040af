"""The structure of the results of `denoise`, as its JSON report holds them."""

from typing import TypedDict

from scotopic.runs.signal_checks import SignalCheck


class WrittenFile(TypedDict):
    """The paths of one denoised file: its input, its output, and its uncertainty map if any."""

    input: str
    output: str
    uncertainty: str | None


class DenoiseResults(TypedDict):
    """The results of `denoise`: the files written, the signal checks and the notes for the user.

    `format` is the version of the JSON format, and `report` is the path of the HTML page.
    """

    format: int
    report: str
    files: list[WrittenFile]
    checks: list[SignalCheck]
    notes: list[str]
