"""The options of the `sensor` corruption: a camera's noise, and the light at each severity."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import pairwise
from typing import Annotated, Any, Literal, Self, get_type_hints

from pydantic import Field

from scotopic.errors import InputError, suggest
from scotopic.options.checks import Options, OptionTypes, validate_option

Encoding = Literal["srgb", "linear"]

DEFAULT_PHOTONS = (1000.0, 400.0, 160.0, 64.0, 25.0)
DEFAULT_STOPS = (1.0, 2.0, 3.0, 4.0, 5.0)

# This is far above any real pixel's capacity, and well within the precision of float64
# log-probabilities.
_MOST_ELECTRONS = 1e8
_PER_SEVERITY_TYPES: OptionTypes = {
    "photons": Annotated[float, Field(ge=1e-3, le=_MOST_ELECTRONS)],
    "stops": Annotated[float, Field(gt=0, le=30)],
}


@dataclass(frozen=True, kw_only=True)
class Sensor:
    """A physical model of a camera's noise in dim light, for use as a corruption.

    It works in linear light, with values from 0 to 1 relative to white:

        electrons = Poisson(photons·light + dark_current) − dark_current + read noise + row noise
        value = clip(black_level + (1 − black_level)·electrons/photons, 0, 1), rounded to `bits`

    Without `gain`, the input images are assumed to be free of noise. With it, they are assumed to
    come from this camera at that gain, and only the noise that they lack is added. Nothing is
    estimated from the images, so the encoding is srgb unless you set another.

    Args:
        photons: The photons that a white pixel detects, at each of the severities 1 to 5.
        stops: Instead of `photons`, how many stops (halvings of the light) each severity is
            below the exposure of the input images. It requires `gain`.
        gain: The signal that one electron produces in the input images, as a fraction of white.
        read_noise: The standard deviation of each pixel's read noise, in electrons.
        row_noise: The standard deviation of the noise that a whole row shares, in electrons.
        dark_current: The thermal electrons per pixel in one exposure.
        black_level: The pixel value in complete darkness, as a fraction of white.
        bits: The bit depth of the analogue-to-digital converter.
        encoding: Whether pixel values are gamma-encoded ("srgb") or proportional to the light
            ("linear").

    Example:
        Sensor(photons=(200, 100, 50, 20, 10), read_noise=1.5)
        Sensor(gain=1 / 4000, stops=(2, 3, 4, 5, 6), encoding="linear")
    """

    photons: Annotated[
        Sequence[float] | None,
        Field(
            description="The number of photons that a white pixel detects, at each of the "
            "severities 1 to 5. Default, if the images have no gain: 1000 400 160 64 25."
        ),
    ] = None
    stops: Annotated[
        Sequence[float] | None,
        Field(
            description="How many stops (halvings of the light) each of the severities 1 "
            "to 5 is below the exposure of the input images. Default, if the images have "
            "a gain: 1 2 3 4 5."
        ),
    ] = None
    gain: Annotated[
        float | None,
        Field(
            ge=1 / _MOST_ELECTRONS,
            le=1,
            description="The signal that one electron produces in the input images, as a "
            "fraction of white. Default: the images are assumed to be free of noise.",
        ),
    ] = None
    read_noise: Annotated[
        float,
        Field(
            ge=0,
            le=_MOST_ELECTRONS,
            description="The standard deviation of each pixel's read noise, in electrons. "
            "Default: 2.",
        ),
    ] = 2.0
    row_noise: Annotated[
        float,
        Field(
            ge=0,
            le=_MOST_ELECTRONS,
            description="The standard deviation of the noise that a whole row of pixels "
            "shares, in electrons. Default: 0.",
        ),
    ] = 0.0
    dark_current: Annotated[
        float,
        Field(
            ge=0,
            le=_MOST_ELECTRONS,
            description="Thermal electrons per pixel in one exposure. Default: 0.",
        ),
    ] = 0.0
    black_level: Annotated[
        float,
        Field(
            ge=0,
            lt=1,
            description="The pixel value in complete darkness, as a fraction of white. Default: 0.",
        ),
    ] = 0.0
    bits: Annotated[
        int,
        Field(
            ge=1,
            le=16,
            description="The bit depth of the analogue-to-digital converter. Default: 14.",
        ),
    ] = 14
    encoding: Annotated[
        Encoding,
        Field(
            description="Whether pixel values are gamma-encoded (srgb) or proportional to "
            "the light (linear). Default: inferred from the images' noise or bit depth."
        ),
    ] = "srgb"

    def __post_init__(self) -> None:
        for name, annotation in SENSOR_OPTIONS.items():
            value = getattr(self, name)
            value = (
                _checked_severities(name, value)
                if name in _PER_SEVERITY_TYPES
                else validate_option(name, annotation, value)
            )
            object.__setattr__(self, name, value)
        # The defaults are stored explicitly, so that a saved sensor keeps its meaning if they ever
        # change.
        if self.photons is None and self.stops is None:
            if self.gain is None:
                object.__setattr__(self, "photons", DEFAULT_PHOTONS)
            else:
                object.__setattr__(self, "stops", DEFAULT_STOPS)
        self._check_severities()

    def _check_severities(self) -> None:
        """Raise an `InputError` unless the light falls from the input through each severity."""
        if self.photons is not None and self.stops is not None:
            raise InputError("photons and stops both say how dark the severities are. Give one.")
        if self.stops is not None and self.gain is None:
            raise InputError(
                "stops count down from the images' own exposure, which is unknown without their "
                "gain. Give the gain, which estimate_noise can measure, or give photons instead."
            )
        ladder, input_photons = photon_ladder(self), input_photon_count(self)
        if any(darker >= milder for milder, darker in pairwise(ladder)):
            name, direction = ("photons", "fall") if self.stops is None else ("stops", "rise")
            raise InputError(
                f"{name} cannot be {_comma_separated(getattr(self, name))}. Each severity is "
                f"darker than the one before, so the numbers must {direction}."
            )
        if input_photons is not None and ladder[0] >= input_photons:
            raise InputError(
                f"Severity 1 asks for {ladder[0]:g} photons at white, but at a gain of "
                f"{self.gain:g} the images have only {input_photons:.4g}, and noise cannot be "
                "taken away. Give fewer photons, or give stops instead."
            )

    @classmethod
    def from_dict(cls, values: Options) -> Self:
        """Build a `Sensor` from the output of `to_dict`. Missing fields take their defaults."""
        if not isinstance(values, Mapping):
            raise InputError(
                f"A sensor is a table of fields, such as {{'read_noise': 2}}, not {values!r}."
            )
        for name in values:
            if name not in SENSOR_OPTIONS:
                advice = suggest(str(name), SENSOR_OPTIONS)
                raise InputError(f"A sensor has no field {name!r}. {advice}")
        return cls(**values)

    def to_dict(self) -> dict[str, float | str | list[float]]:
        """Return the fields that are not None, as values that TOML and JSON can hold."""
        return {
            name: list(value) if isinstance(value, tuple) else value
            for name, value in asdict(self).items()
            if value is not None
        }


SENSOR_OPTIONS = get_type_hints(Sensor, include_extras=True)


def input_photon_count(sensor: Sensor) -> float | None:
    """Return the photon count of a white pixel in the input images, or None without a gain."""
    return None if sensor.gain is None else (1 - sensor.black_level) / sensor.gain


def photon_ladder(sensor: Sensor) -> tuple[float, ...]:
    """Return the photon count of a white pixel at severities 1 to 5, from `photons` or `stops`."""
    if sensor.photons is not None:
        return tuple(sensor.photons)
    input_photons = input_photon_count(sensor)
    assert input_photons is not None
    assert sensor.stops is not None
    return tuple(input_photons / 2**stops for stops in sensor.stops)


def _checked_severities(name: str, values: Any) -> tuple[float, ...] | None:
    """Validate the option `name`, which has one number for each severity, and return a tuple."""
    if values is None:
        return None
    if hasattr(values, "tolist"):  # A NumPy array or a tensor.
        values = values.tolist()
    if isinstance(values, str | bytes) or not isinstance(values, Sequence) or len(values) != 5:
        example = _comma_separated(DEFAULT_PHOTONS if name == "photons" else DEFAULT_STOPS)
        raise InputError(
            f"{name} cannot be {values!r}. Give five numbers, one for each severity from 1 to 5, "
            f"such as {example}."
        )
    return tuple(validate_option(name, _PER_SEVERITY_TYPES[name], value) for value in values)


def _comma_separated(values: Sequence[float]) -> str:
    return ", ".join(f"{value:g}" for value in values)
