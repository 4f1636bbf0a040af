"""Limits on what a file may make us allocate.

They are set by environment variables, so that no config file from someone else can raise them.
"""

import math
import os
from dataclasses import dataclass
from io import BufferedIOBase

from scotopic.errors import InputError


@dataclass(frozen=True)
class Limit:
    variable: str
    default: int
    unit: str

    @property
    def value(self) -> int:
        text = os.environ.get(self.variable, "")
        try:
            value = float(text or self.default)
        except ValueError:
            value = math.nan
        if not 0 <= value < math.inf:
            raise InputError(f"{self.variable} is {text!r}. Set it to a number, such as 2e9.")
        return int(value)

    def check(self, amount: int, subject: str) -> None:
        """`subject` begins the sentence, as in "it has"."""
        if amount > self.value:
            raise InputError(
                f"{subject} {amount:,} {self.unit}, and the limit is {self.value:,}. "
                f"If you trust it, raise the environment variable {self.variable}."
            )

    def read(self, file: BufferedIOBase, source: object) -> bytes:
        """All of a stream whose length cannot be known beforehand, as a gzipped one's."""
        pieces, total = [], 0
        while piece := file.read(2**22):
            total += len(piece)
            self.check(total, f"{source} holds at least")
            pieces.append(piece)
        return b"".join(pieces)


PIXELS = Limit("SCOTOPIC_MAX_PIXELS", 250_000_000, "pixels")
ARCHIVE = Limit("SCOTOPIC_MAX_ARCHIVE_BYTES", 16 * 10**9, "bytes")
MANIFEST = Limit("SCOTOPIC_MAX_MANIFEST_BYTES", 10**9, "bytes")
CACHE = Limit("SCOTOPIC_MAX_CACHE_BYTES", 100 * 10**9, "bytes")
