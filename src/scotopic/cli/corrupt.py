"""`scotopic corrupt`."""

from collections.abc import Sequence
from pathlib import Path

from scotopic.cli.parsing import option, optional, parse, positional, switch
from scotopic.options.corrupt import CORRUPT_OPTIONS

FIELDS = {
    "source": positional(Path, "INPUT", "An image file, or a folder of them at any depth."),
    "out": positional(Path, "OUTPUT", "A .png, .tif or .npy file for one image, or a folder."),
    "severity": optional(
        tuple[int, ...], "S...", "0 to 5. Several copies go in OUTPUT/CORRUPTION/SEVERITY."
    ),
    "sheet": switch("Make OUTPUT a PNG contact sheet of all severities, and write no copies."),
    "overwrite": switch("Replace files of the same names in OUTPUT."),
    "depth": optional(int, "16", "Write 8-bit images with 16 bits. Default: their own depth."),
    **{name: option(name) for name in CORRUPT_OPTIONS if name != "depth"},
    "corruption": option("corruption", "One or several. Default: shot_noise."),
    "seed": option("seed", "Fixes the noise. Default: 0."),
}


def run(arguments: Sequence[str]) -> None:
    values = parse("corrupt", FIELDS, arguments)
    from scotopic.api.corrupt_files import corrupt_files

    count, path = corrupt_files(**values)
    print(
        f"Wrote {count:,} image{'s' * (count > 1)}. Manifest: {path}" if count else f"Sheet: {path}"
    )
