"""Random numbers that belong to an example, not to a batch, a worker or a rank.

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


def key_of(*path: int | str) -> int:
    """A non-negative 63-bit key for a path such as (seed, "degrade", epoch)."""
    digest = hashlib.blake2b("/".join(map(str, path)).encode(), digest_size=8).digest()
    return int.from_bytes(digest, "little") >> 1


def _scramble(state: Tensor) -> Tensor:
    """SplitMix64's output function, in place."""
    if state.is_cpu:
        # The same bits, three times as fast: numpy vectorises 64-bit shifts, and torch does not.
        bits = state.numpy().view(np.uint64)
        for shift, factor in _ROUNDS:
            bits ^= bits >> np.uint64(shift)
            if factor is not None:
                bits *= np.uint64(factor % 2**64)
        return state
    return _scramble_on_any_device(state)


def _scramble_on_any_device(state: Tensor) -> Tensor:
    """The masks make torch's shifts logical ones."""
    for shift, factor in _ROUNDS:
        state ^= (state >> shift).bitwise_and_(2 ** (64 - shift) - 1)
        if factor is not None:
            state *= factor
    return state


@dataclass(frozen=True)
class Streams:
    """One stream of random numbers for each of N examples.

    Drawing does not advance a stream: for a second, independent draw, `fork` it.
    """

    keys: Tensor  # int64 [N]

    @classmethod
    def of(cls, ids: Tensor, *path: int | str) -> Self:
        """The streams of the examples `ids` [N], for the purpose that `path` names."""
        return cls(_scramble(ids.long() * _GOLDEN + key_of(*path)))

    def fork(self, purpose: int | str) -> "Streams":
        return Streams(_scramble(self.keys ^ key_of(purpose)))

    def __getitem__(self, rows: Tensor | slice) -> "Streams":
        return Streams(self.keys[rows])

    def words(self, *shape: int) -> Tensor:
        """32 random bits each: int32 [N, *shape]."""
        count = math.prod(shape)
        steps = torch.arange(1, (count + 1) // 2 + 1, device=self.keys.device).mul_(_GOLDEN)
        pairs = _scramble(self.keys[:, None] + steps)
        return pairs.view(torch.int32)[:, :count].reshape(len(self.keys), *shape)

    def uniform(self, *shape: int) -> Tensor:
        """Uniform on [0, 1): float32 [N, *shape]."""
        return self._top_bits(*shape).mul_(2**-24).add_(0.5)

    def normal(self, *shape: int) -> Tensor:
        """Standard normal, by inverting its distribution function: float32 [N, *shape]."""
        inside = self._top_bits(*shape).add_(0.5).mul_(2**-23)  # Never -1 or 1.
        return inside.erfinv_().mul_(math.sqrt(2))

    def _top_bits(self, *shape: int) -> Tensor:
        """The 24 bits of each word that a float32 holds exactly, as −2²³..2²³−1."""
        return self.words(*shape).bitwise_right_shift_(8).float()

    def shuffled(self) -> Tensor:
        """A random order of the N examples: int64 [N]."""
        return self.keys.argsort(stable=True)
