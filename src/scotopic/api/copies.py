"""Which corrupted copies `scotopic corrupt` is to make, and where each goes."""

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
    row: int  # Of the originals.
    corruption: str
    severity: int
    path: Path
    bits: int  # 0 for float32.


def planned(
    found: Originals,
    suite: Suite,
    severities: Sequence[int] | None,
    out: Path,
    options: Options,
    *,
    one_file: bool,
) -> list[Copy]:
    """Without `severities`, each image gets its own from the paper's mix."""
    _check_clean(found)
    depths = [options.get("depth", 8) if bits == 8 else bits for bits in _depths(found)]
    rows, names = range(len(depths)), lossless_names(found.names)
    if severities is None:
        moves = _mixed(found, suite, options["seed"])
        copies = [Copy(row, *moves[row], out / names[row], depths[row]) for row in rows]
    else:
        arms = [(name, severity) for name in suite.corrupters for severity in severities]
        folders = {(n, s): out / n / str(s) if len(arms) > 1 else out for n, s in arms}
        if len(arms) > 1 and 0 in severities:
            raise InputError("Among several copies, severity 0 would be the input. Leave it out.")
        copies = [
            Copy(row, *arm, out if one_file else folders[arm] / names[row], depths[row])
            for row in rows
            for arm in arms
        ]
    channels = found.split.headers["shape"][:, 0]
    for copy in copies:
        check_holds(copy.path, channels[copy.row], copy.bits)
    return copies


def _depths(found: Originals) -> list[int]:
    return [written_bits(bits) for bits in found.split.headers["bits"].tolist()]


def _check_clean(found: Originals) -> None:
    for file, columns in zip(found.files, found.columns, strict=True):
        graded = any(column_key(name) == SEVERITY and cell != "0" for name, cell in columns.items())
        if graded and severity_is_darkness(columns):
            raise InputError(
                f"{file} has a severity already, and a second corruption would make its new one "
                "untrue. Start from the originals."
            )


def _mixed(found: Originals, suite: Suite, seed: int) -> list[tuple[str, int]]:
    """Validation and test images stay as they are: they are scored whole at each severity."""
    trains = torch.tensor([one.get("split", "train") == "train" for one in found.columns])
    if not trains.any():
        raise InputError("--mix poisson darkens training images, and there are none. Add some.")
    classes = [
        one.get("label", str(name.parent))
        for one, name in zip(found.columns, found.names, strict=True)
    ]
    labels = torch.from_numpy(np.unique(classes, return_inverse=True)[1])
    severities = torch.zeros_like(labels)
    severities[trains] = poisson_severities(labels[trains], seed)
    kinds = suite.draw(Streams.of(torch.arange(len(labels)), seed, "mix", "corruption"))
    names = list(suite.corrupters)
    return [(names[k], s) for k, s in zip(kinds.tolist(), severities.tolist(), strict=True)]
