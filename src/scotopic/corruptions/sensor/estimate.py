"""The result type of `estimate_noise`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypedDict, Unpack

from scotopic.errors import InputError
from scotopic.options.sensor import Encoding, Sensor


class SensorFields(TypedDict, total=False):
    """The keyword arguments of `Sensor`."""

    photons: Sequence[float] | None
    stops: Sequence[float] | None
    gain: float | None
    read_noise: float
    row_noise: float
    dark_current: float
    black_level: float
    bits: int
    encoding: Encoding


class NoiseFields(TypedDict):
    """The attributes of a `NoiseEstimate`, as values that JSON can hold."""

    problem: str | None
    gain: float | None
    read_noise: float | None
    black_level: float | None
    intercept: float | None
    encoding: Encoding | None
    means: list[float]
    variances: list[float]
    notes: list[str]


@dataclass(frozen=True, kw_only=True)
class NoiseEstimate:
    """A camera's estimated noise, or the reason why it could not be estimated.

    The noise model is the line variance = gain·mean + intercept, for linear pixel values in 0..1.

    Attributes:
        problem: Why nothing could be estimated. If it is set, there are no numbers.
        gain: The increase in pixel value for one electron.
        read_noise: In electrons. It is None if it cannot be measured, and `notes` says why.
        black_level: The pixel value without any light, which `read_noise` assumes.
        intercept: The line's variance at a mean of 0.
        encoding: Whether the pixel values were treated as linear or as sRGB.
        means, variances: The measured points, with the effect of clipping undone.
        notes: Assumptions and caveats to read before relying on the numbers.
    """

    problem: str | None = None
    gain: float | None = None
    read_noise: float | None = None
    black_level: float | None = None
    intercept: float | None = None
    encoding: Encoding | None = None
    means: tuple[float, ...] = ()
    variances: tuple[float, ...] = ()
    notes: tuple[str, ...] = ()

    def sensor(self, **fields: Unpack[SensorFields]) -> Sensor:
        """Build a `Sensor` with the estimated noise. Any `fields` replace the measured values.

        If the read noise could not be measured, the default is used, or the largest value that the
        fitted line allows if that is smaller. Raises InputError if nothing could be estimated.
        """
        if self.gain is None or self.intercept is None or self.black_level is None:
            raise InputError(
                f"{self.problem} To simulate a sensor without an estimate, give its photons, "
                "as in Sensor(photons=...)."
            )
        read_noise = self.read_noise
        if read_noise is None:
            in_the_dark = max(0, self.gain * self.black_level + self.intercept)
            read_noise = min(math.sqrt(in_the_dark) / self.gain, Sensor.read_noise)
        measured = {
            "gain": self.gain,
            "read_noise": read_noise,
            "black_level": self.black_level,
            "encoding": self.encoding,
        }
        return Sensor.from_dict({**measured, **fields})

    def to_dict(self) -> NoiseFields:
        """Return the attributes as values that JSON can hold."""
        return {
            "problem": self.problem,
            "gain": self.gain,
            "read_noise": self.read_noise,
            "black_level": self.black_level,
            "intercept": self.intercept,
            "encoding": self.encoding,
            "means": list(self.means),
            "variances": list(self.variances),
            "notes": list(self.notes),
        }

    def __str__(self) -> str:
        if self.gain is None or self.black_level is None:
            return str(self.problem)
        photons = float(f"{(1 - self.black_level) / self.gain:.3g}")
        summary = f"Gain {self.gain:.3g} of white per electron ({photons:,g} photons at white)"
        if self.read_noise is not None:
            summary += f", read noise {self.read_noise:.3g} electrons"
        values = "sRGB" if self.encoding == "srgb" else "linear"
        return " ".join([f"{summary}, taking the values as {values}.", *self.notes])
