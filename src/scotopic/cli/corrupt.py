"""The `scotopic corrupt` command, which writes corrupted copies of image files."""

from collections.abc import Sequence
from pathlib import Path

from scotopic.cli.parsing import option, optional, parse, positional, switch
from scotopic.options.corrupt import CORRUPT_OPTIONS

FIELDS = {
    "source": positional(Path, "INPUT", "An image file, or a folder of them at any depth."),
    "out": positional(Path, "OUTPUT", "A .png, .tif or .npy file for one image, or a folder."),
    "severity": optional(
        tuple[int, ...],
        "S...",
        "The severities to apply, from 0 (unchanged) to 5. With several severities or "
        "corruptions, the copies go in OUTPUT/CORRUPTION/SEVERITY.",
    ),
    "sheet": switch(
        "Instead of copies, write one PNG picture to OUTPUT that previews every severity."
    ),
    "overwrite": switch("Replace files of the same names in OUTPUT."),
    "depth": optional(
        int,
        "16",
        "Save the copies of 8-bit images with 16 bits. Default: each image keeps its bit depth.",
    ),
    **{name: option(name) for name in CORRUPT_OPTIONS if name != "depth"},
    "corruption": option("corruption", "The corruptions to apply. Default: shot_noise."),
    "seed": option("seed", "The random seed for the noise. Default: 0."),
}


def run(arguments: Sequence[str]) -> None:
    """Run `scotopic corrupt`, and print the path of the copies' manifest or of the sheet."""
    values = parse("corrupt", FIELDS, arguments)
    from scotopic.api.corrupt_files import corrupt_files

    count, path = corrupt_files(**values)
    noun = "images" if count > 1 else "image"
    print(f"Wrote {count:,} {noun}. Manifest: {path}" if count else f"Sheet: {path}")
