"""A camera, and how dark each severity is: the options of the `sensor` corruption."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import pairwise
from typing import Annotated, Any, Literal, Self, get_type_hints

from pydantic import Field

from scotopic.errors import InputError, suggest
from scotopic.options.checks import Options, OptionTypes, checked

Encoding = Literal["srgb", "linear"]

DEFAULT_PHOTONS = (1000.0, 400.0, 160.0, 64.0, 25.0)
DEFAULT_STOPS = (1.0, 2.0, 3.0, 4.0, 5.0)

# Far beyond any full well, and far within what float64 log-probabilities resolve.
_MOST_ELECTRONS = 1e8
_ONE_SEVERITY: OptionTypes = {
    "photons": Annotated[float, Field(ge=1e-3, le=_MOST_ELECTRONS)],
    "stops": Annotated[float, Field(gt=0, le=30)],
}


@dataclass(frozen=True, kw_only=True)
class Sensor:
    """A camera in dim light. In linear light, with values in 0..1 relative to white:

        electrons = Poisson(photons·light + dark_current) − dark_current + read noise + row noise
        value = clip(black_level + (1 − black_level)·electrons/photons, 0, 1), rounded to `bits`

    Without `gain`, images are taken to be free of noise. With it, they are taken to be this
    camera's own frames at that gain, and receive only the noise that they lack. A `Sensor` is
    taken as it stands: its encoding is srgb unless you name another.

    Example:
        Sensor(photons=(200, 100, 50, 20, 10), read_noise=1.5)
        Sensor(gain=1 / 4000, stops=(2, 3, 4, 5, 6), encoding="linear")
    """

    photons: Annotated[
        Sequence[float] | None,
        Field(
            description="Detected photons per pixel at white, at severities 1 to 5. "
            "Default, without a gain: 1000 400 160 64 25."
        ),
    ] = None
    stops: Annotated[
        Sequence[float] | None,
        Field(
            description="Stops below the images' own exposure, at severities 1 to 5. "
            "Default, with a gain: 1 2 3 4 5."
        ),
    ] = None
    gain: Annotated[
        float | None,
        Field(
            ge=1 / _MOST_ELECTRONS,
            le=1,
            description="What one electron adds to the images as given, as a share of white. "
            "Default: the images count as free of noise.",
        ),
    ] = None
    read_noise: Annotated[
        float,
        Field(
            ge=0,
            le=_MOST_ELECTRONS,
            description="Each pixel's read noise, a standard deviation in electrons. Default: 2.",
        ),
    ] = 2.0
    row_noise: Annotated[
        float,
        Field(
            ge=0,
            le=_MOST_ELECTRONS,
            description="The noise that a row shares, a standard deviation in electrons. "
            "Default: 0.",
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
        Field(ge=0, lt=1, description="The value of no light, as a share of white. Default: 0."),
    ] = 0.0
    bits: Annotated[int, Field(ge=1, le=16, description="The converter's depth. Default: 14.")] = 14
    encoding: Annotated[
        Encoding,
        Field(
            description="Whether the images' values are srgb or linear in light. Default: as "
            "their noise or their depth shows."
        ),
    ] = "srgb"

    def __post_init__(self) -> None:
        for name, annotation in SENSOR_OPTIONS.items():
            value = getattr(self, name)
            value = (
                _five(name, value) if name in _ONE_SEVERITY else checked(name, annotation, value)
            )
            object.__setattr__(self, name, value)
        # Defaults are written in, so that a stored sensor outlives a change of them.
        if self.photons is None and self.stops is None:
            if self.gain is None:
                object.__setattr__(self, "photons", DEFAULT_PHOTONS)
            else:
                object.__setattr__(self, "stops", DEFAULT_STOPS)
        self._check_severities()

    def _check_severities(self) -> None:
        if self.photons is not None and self.stops is not None:
            raise InputError("photons and stops both say how dark the severities are. Give one.")
        if self.stops is not None and self.gain is None:
            raise InputError(
                "stops count down from the images' own exposure, which is unknown without their "
                "gain. Give the gain, which estimate_noise can measure, or give photons instead."
            )
        ladder, own = photon_ladder(self), own_photons(self)
        if any(darker >= milder for milder, darker in pairwise(ladder)):
            name, way = ("photons", "fall") if self.stops is None else ("stops", "rise")
            raise InputError(
                f"{name} cannot be {_listed(getattr(self, name))}. Each severity is darker than "
                f"the one before, so the numbers must {way}."
            )
        if own is not None and ladder[0] >= own:
            raise InputError(
                f"Severity 1 asks for {ladder[0]:g} photons at white, but at a gain of "
                f"{self.gain:g} the images have only {own:.4g}, and noise cannot be taken away. "
                "Give fewer photons, or give stops instead."
            )

    @classmethod
    def from_dict(cls, values: Options) -> Self:
        """The inverse of `to_dict`. Fields that are left out take their defaults."""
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
        """Return the fields that apply, as values that TOML and JSON can hold."""
        return {
            name: list(value) if isinstance(value, tuple) else value
            for name, value in asdict(self).items()
            if value is not None
        }


SENSOR_OPTIONS = get_type_hints(Sensor, include_extras=True)


def own_photons(sensor: Sensor) -> float | None:
    """The photons at white of the images as given; None if they count as free of noise."""
    return None if sensor.gain is None else (1 - sensor.black_level) / sensor.gain


def photon_ladder(sensor: Sensor) -> tuple[float, ...]:
    """The photons at white of severities 1 to 5, however they were given."""
    if sensor.photons is not None:
        return tuple(sensor.photons)
    own = own_photons(sensor)
    assert own is not None
    assert sensor.stops is not None
    return tuple(own / 2**stops for stops in sensor.stops)


def _five(name: str, values: Any) -> tuple[float, ...] | None:
    if values is None:
        return None
    if hasattr(values, "tolist"):  # A NumPy array or a tensor.
        values = values.tolist()
    if isinstance(values, str | bytes) or not isinstance(values, Sequence) or len(values) != 5:
        example = _listed(DEFAULT_PHOTONS if name == "photons" else DEFAULT_STOPS)
        raise InputError(
            f"{name} cannot be {values!r}. Give five numbers, one for each severity from 1 to 5, "
            f"such as {example}."
        )
    return tuple(checked(name, _ONE_SEVERITY[name], value) for value in values)


def _listed(values: Sequence[float]) -> str:
    return ", ".join(f"{value:g}" for value in values)
