"""The `scotopic denoise` command, which denoises files without a trained model."""

from collections.abc import Sequence
from pathlib import Path

from scotopic.cli.parsing import flag_from_annotation, parse, positional, required, switch
from scotopic.options.denoise import DENOISE_OPTIONS
from scotopic.options.process import keep_freed_memory

FIELDS = {
    "data": positional(Path, "INPUT", "A noisy picture, stack or movie, or a folder of them."),
    "out": required(Path, "FILE|DIR", "Where to write the result. The report goes beside it."),
    "uncertainty": switch(
        "Also write each pixel's uncertainty, as half the width of its 90% interval."
    ),
    "keep_dtype": switch("Round the result to the input's integer type, which loses precision."),
    "overwrite": switch("Replace an earlier result."),
    **{name: flag_from_annotation(name, kind) for name, kind in DENOISE_OPTIONS.items()},
}


def run(arguments: Sequence[str]) -> None:
    """Run `scotopic denoise` with the command-line `arguments`, and print its results."""
    values = parse("denoise", FIELDS, arguments)
    from scotopic.api.denoise import denoise
    from scotopic.tasks.denoise.report import print_results

    with keep_freed_memory(one_heap=True):
        print_results(denoise(**values))
