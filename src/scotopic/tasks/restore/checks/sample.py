"""The part of a file on which the report's checks are made."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True)
class Sample:
    """A part of a movie [T, H, W] or of a picture [C, H, W], with the denoiser that it got."""

    name: str
    is_movie: bool
    noisy: Tensor  # NaN where nothing was measured.
    output: Tensor  # The same part of the result.
    denoise: Callable[[Tensor], Tensor]
    variance: Callable[[Tensor], Tensor]  # Of the noise, at each pixel's level.
    facts: Callable[[], Iterable[str]]  # Sentences on the noise and the method.
    correlate: Callable[[Tensor], Tensor] = lambda white: white  # Makes noise like the file's.
    dark: float = 0  # The value of a pixel without light, as far as the noise tells it.
