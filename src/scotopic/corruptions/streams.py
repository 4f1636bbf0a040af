"""Per-example random numbers that do not depend on the batch, the worker or the rank.

Each example has a 64-bit key, and its numbers are the SplitMix64 sequence that starts there. That
generator is a hash of a counter, so a whole batch is drawn in a few tensor operations, and an
image gets the same numbers whichever batch it falls in. torch's generators offer neither.
"""

import hashlib
import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

# SplitMix64's constants, as the signed integers with the same bits.
_GOLDEN = 0x9E3779B97F4A7C15 - 2**64
_FIRST = 0xBF58476D1CE4E5B9 - 2**64
_SECOND = 0x94D049BB133111EB - 2**64
_ROUNDS = ((30, _FIRST), (27, _SECOND), (31, None))


def hash_key(*path: int | str) -> int:
    """Derive a seed from the values `path`, such as (seed, "degrade", epoch), by hashing them.

    The result is a non-negative 63-bit integer, and is the same in every process.
    """
    digest = hashlib.blake2b("/".join(map(str, path)).encode(), digest_size=8).digest()
    return int.from_bytes(digest, "little") >> 1


def _scramble(state: Tensor) -> Tensor:
    """Apply SplitMix64's output function to the int64 tensor `state` in place, and return it."""
    if state.is_cpu:
        # NumPy gives the same bits three times as fast, because it vectorises 64-bit shifts.
        bits = state.numpy().view(np.uint64)
        for shift, factor in _ROUNDS:
            bits ^= bits >> np.uint64(shift)
            if factor is not None:
                bits *= np.uint64(factor % 2**64)
        return state
    return _scramble_on_any_device(state)


def _scramble_on_any_device(state: Tensor) -> Tensor:
    """Apply SplitMix64's output function in place, using only torch operations.

    torch's right shifts keep the sign, so masks turn them into logical shifts.
    """
    for shift, factor in _ROUNDS:
        state ^= (state >> shift).bitwise_and_(2 ** (64 - shift) - 1)
        if factor is not None:
            state *= factor
    return state


@dataclass(frozen=True)
class Streams:
    """A reproducible stream of random numbers for each of N examples.

    Drawing does not advance a stream, so the same call returns the same numbers. Use `fork` for a
    second, independent draw.
    """

    keys: Tensor  # int64 [N]

    @classmethod
    def of(cls, ids: Tensor, *path: int | str) -> Self:
        """Create a random stream for each of the integer example `ids` [N].

        `path` is a sequence of values that seeds the streams and names their purpose, such as
        (seed, "train", epoch). Different values give independent streams.
        """
        return cls(_scramble(ids.long() * _GOLDEN + hash_key(*path)))

    def fork(self, purpose: int | str) -> "Streams":
        """Return new, independent streams for the same examples, determined by `purpose`."""
        return Streams(_scramble(self.keys ^ hash_key(purpose)))

    def __getitem__(self, rows: Tensor | slice) -> "Streams":
        return Streams(self.keys[rows])

    def words(self, *shape: int) -> Tensor:
        """Draw random 32-bit integers for each example, as int32 [N, *shape]."""
        count = math.prod(shape)
        steps = torch.arange(1, (count + 1) // 2 + 1, device=self.keys.device).mul_(_GOLDEN)
        pairs = _scramble(self.keys[:, None] + steps)
        return pairs.view(torch.int32)[:, :count].reshape(len(self.keys), *shape)

    def uniform(self, *shape: int) -> Tensor:
        """Draw numbers that are uniform on [0, 1) for each example, as float32 [N, *shape]."""
        return self._top_bits(*shape).mul_(2**-24).add_(0.5)

    def normal(self, *shape: int) -> Tensor:
        """Draw standard normal numbers as float32 [N, *shape], by inverse transform sampling."""
        inside = self._top_bits(*shape).add_(0.5).mul_(2**-23)  # Never -1 or 1.
        return inside.erfinv_().mul_(math.sqrt(2))

    def _top_bits(self, *shape: int) -> Tensor:
        """Draw integers in −2²³..2²³−1 as float32, which holds these 24 bits exactly."""
        return self.words(*shape).bitwise_right_shift_(8).float()

    def shuffled(self) -> Tensor:
        """Return a random permutation of the N examples, as int64 [N]."""
        return self.keys.argsort(stable=True)
