"""The part of a file on which the report measures how much signal survives denoising."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True)
class Sample:
    """A part of a movie [T, H, W] or of a picture [C, H, W], with the denoiser applied to it.

    The report's checks add known signals to this part, and denoise it again.
    """

    name: str
    is_movie: bool
    noisy: Tensor  # NaN where nothing was measured.
    output: Tensor  # The same part of the denoised result.
    denoise: Callable[[Tensor], Tensor]  # Denoises a modified copy of `noisy` in the same way.
    variance: Callable[[Tensor], Tensor]  # Maps each pixel's clean value to its noise variance.
    facts: Callable[[], Iterable[str]]  # Returns sentences that describe the noise and the method.
    # Gives white noise the spatial correlation of the file's noise.
    correlate: Callable[[Tensor], Tensor] = lambda white: white
    dark: float = 0  # The value of a pixel without light, as estimated from the noise.
