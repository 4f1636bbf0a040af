"""Limits on the memory and disk space that reading an untrusted file may allocate.

They are set by environment variables, so that no config file from someone else can raise them.
"""

import math
import os
from dataclasses import dataclass
from io import BufferedIOBase

from scotopic.errors import InputError


@dataclass(frozen=True)
class Limit:
    """A size limit with a `default`, which the environment `variable` can override."""

    variable: str
    default: int
    unit: str

    @property
    def value(self) -> int:
        """Return the environment variable's value, or the default if it is not set."""
        text = os.environ.get(self.variable, "")
        try:
            value = float(text or self.default)
        except ValueError:
            value = math.nan
        if not 0 <= value < math.inf:
            raise InputError(f"{self.variable} is {text!r}. Set it to a number, such as 2e9.")
        return int(value)

    def check(self, amount: int, subject: str) -> None:
        """Raise `InputError` if `amount` exceeds the limit.

        `subject` is the beginning of the error message, such as "it has".
        """
        if amount > self.value:
            raise InputError(
                f"{subject} {amount:,} {self.unit}, and the limit is {self.value:,}. "
                f"If you trust the file, raise the environment variable {self.variable}."
            )

    def read(self, file: BufferedIOBase, source: object) -> bytes:
        """Read a whole stream, and raise `InputError` as soon as it exceeds the limit.

        This is for streams whose length is not known in advance, such as gzipped files. `source`
        names the stream in the error message.
        """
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
