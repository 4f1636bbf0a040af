"""Plan the corrupted copies that `scotopic corrupt` writes, and the path of each."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from scotopic.corruptions.streams import Streams
from scotopic.corruptions.suite import Suite
from scotopic.data.datasets.groups import SEVERITY, severity_is_darkness
from scotopic.data.datasets.originals import Originals
from scotopic.data.io.formats.encode import check_holds, lossless_names, written_bits
from scotopic.data.names import column_key
from scotopic.errors import InputError
from scotopic.options.checks import Options
from scotopic.training.sampler import poisson_severities


@dataclass(frozen=True)
class Copy:
    """One corrupted copy of an image that is to be written."""

    row: int  # The index of the source image among the originals.
    corruption: str
    severity: int
    path: Path
    bits: int  # The bit depth to write, or 0 for float32.


def plan_copies(
    originals: Originals,
    suite: Suite,
    severities: Sequence[int] | None,
    out: Path,
    options: Options,
    *,
    one_file: bool,
) -> list[Copy]:
    """Return the copies to write: one for each image, corruption and severity.

    If `severities` is None, each image instead gets one copy, at a severity drawn from the SharpDRO
    paper's Poisson distribution. With `one_file`, `out` is the path of the copy and not a folder.

    `suite` holds the corruptions to apply. Nothing is written yet. Raises `InputError` if an image
    is corrupted already, or if a copy's file format cannot hold its channels or bit depth.
    """
    _check_not_corrupted(originals)
    depths = [options.get("depth", 8) if bits == 8 else bits for bits in _bit_depths(originals)]
    rows, names = range(len(depths)), lossless_names(originals.names)
    if severities is None:
        assignments = _poisson_mix(originals, suite, options["seed"])
        copies = [Copy(row, *assignments[row], out / names[row], depths[row]) for row in rows]
    else:
        variants = [(name, severity) for name in suite.corrupters for severity in severities]
        folders = {(n, s): out / n / str(s) if len(variants) > 1 else out for n, s in variants}
        if len(variants) > 1 and 0 in severities:
            raise InputError(
                "Among several copies, severity 0 would be the input unchanged. Leave it out "
                "of --severity."
            )
        copies = [
            Copy(row, *variant, out if one_file else folders[variant] / names[row], depths[row])
            for row in rows
            for variant in variants
        ]
    channels = originals.split.headers["shape"][:, 0]
    for copy in copies:
        check_holds(copy.path, channels[copy.row], copy.bits)
    return copies


def _bit_depths(originals: Originals) -> list[int]:
    """Return the bit depth at which each original would be written, with 0 for float32."""
    return [written_bits(bits) for bits in originals.split.headers["bits"].tolist()]


def _check_not_corrupted(originals: Originals) -> None:
    """Raise an `InputError` if the manifest says that any of the images is corrupted already."""
    for file, columns in zip(originals.files, originals.columns, strict=True):
        graded = any(column_key(name) == SEVERITY and cell != "0" for name, cell in columns.items())
        if graded and severity_is_darkness(columns):
            raise InputError(
                f"{file} has a severity already, so it is a corrupted copy. Corrupting it "
                "again would make the recorded severity wrong. Start from the originals."
            )


def _poisson_mix(originals: Originals, suite: Suite, seed: int) -> list[tuple[str, int]]:
    """Draw a (corruption, severity) pair for each image, for `--mix poisson`.

    Validation and test images get severity 0, because scoring corrupts all of them at each
    severity.
    """
    is_training = torch.tensor(
        [columns.get("split", "train") == "train" for columns in originals.columns]
    )
    if not is_training.any():
        raise InputError("--mix poisson darkens training images, and there are none. Add some.")
    classes = [
        columns.get("label", str(name.parent))
        for columns, name in zip(originals.columns, originals.names, strict=True)
    ]
    labels = torch.from_numpy(np.unique(classes, return_inverse=True)[1])
    severities = torch.zeros_like(labels)
    severities[is_training] = poisson_severities(labels[is_training], seed)
    kinds = suite.draw(Streams.of(torch.arange(len(labels)), seed, "mix", "corruption"))
    names = list(suite.corrupters)
    return [(names[k], s) for k, s in zip(kinds.tolist(), severities.tolist(), strict=True)]
