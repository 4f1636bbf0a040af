"""The options of the simulated corruptions, which `train`, `evaluate` and `corrupt` share."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any, Literal, get_type_hints

from pydantic import BeforeValidator, Field

from scotopic.errors import InputError
from scotopic.options.checks import Options, flag
from scotopic.options.sensor import SENSOR_OPTIONS, Encoding, Sensor

Ladder = Literal["cifar", "imagenet64", "imagenet"]

NIGHT, SENSOR, SHOT_NOISE = "night", "sensor", "shot_noise"
ESTIMATED = "auto"  # As the value of --gain, this means to estimate it from the images.


def _as_corruptions(value: Any) -> Any:
    """Normalise the value of `--corruption` to a string for one name, or a tuple for several.

    The names may come as a list, or be separated by commas or spaces.
    """
    parts = value if isinstance(value, list | tuple) else [value]
    if not all(isinstance(part, str) for part in parts):
        raise ValueError("Give one name, or a list of names")
    names = tuple(dict.fromkeys(" ".join(parts).replace(",", " ").split()))
    if not names:
        raise ValueError("Name at least one, or give none")
    return names[0] if len(names) == 1 else names


def _as_five_severities(value: Any) -> Any:
    """Convert a list or an array with a number for each severity from 1 to 5 to a tuple."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if not isinstance(value, list | tuple) or len(value) != 5:
        raise ValueError("Give five numbers, one for each severity from 1 to 5")
    return tuple(value)


def _as_night_camera(value: Any) -> Any:
    """Validate `--night-camera`, and return its three fractions: light, noise and grey frames."""
    numbers = tuple(map(float, value)) if isinstance(value, list | tuple) else ()
    if (
        len(numbers) != 3
        or not all(0 <= number <= 1 for number in numbers)
        or not 0 < numbers[0] < 1
    ):
        raise ValueError(
            "Give three shares from 0 to 1 (the light, the noise and the grey frames), such "
            "as 0.22 0.005 0.1"
        )
    return numbers


def _as_gain(value: Any) -> Any:
    """Validate `--gain`, and return it as a number from 0 to 1, or as the string "auto"."""
    if value == ESTIMATED:
        return value
    with suppress(TypeError, ValueError):
        if 0 <= float(value) <= 1:
            return float(value)
    raise ValueError("Give a share of white from 0 to 1, or auto")


_PerSeverity = Annotated[tuple[float, ...], BeforeValidator(_as_five_severities)]


def _sensor_field(name: str) -> Any:
    """Return the pydantic `Field` of a `Sensor` attribute, to reuse its limits and help text."""
    return SENSOR_OPTIONS[name].__metadata__[0]


@dataclass(frozen=True, kw_only=True)
class NoiseOptions:
    """The options that select the simulated corruptions and set their strength.

    The fields from `photons` onwards describe the sensor. They are None unless `corruption`
    includes `sensor`.
    """

    corruption: Annotated[
        Annotated[tuple[str, ...] | str, BeforeValidator(_as_corruptions)],
        Field(
            description="The simulated corruptions to train and test with. Each has "
            "severities from 1 (mild) to 5 (severe)."
        ),
    ] = "shot_noise"
    ladder: Annotated[
        Ladder | None,
        Field(
            description="Which published table of corruption strengths to use for "
            "severities 1 to 5. Default: cifar for images of up to 32 pixels, imagenet64 "
            "up to 128, and imagenet for larger ones."
        ),
    ] = None
    night_camera: Annotated[
        Annotated[tuple[float, ...], BeforeValidator(_as_night_camera)] | None,
        Field(
            description="For --corruption night: three numbers from 0 to 1 that describe "
            "your camera at severity 3. They are the fraction of the light that remains, "
            "the noise level in black areas, and the fraction of frames that are "
            "greyscale. Default: fitted to the --unlabelled frames."
        ),
    ] = None
    photons: Annotated[_PerSeverity | None, _sensor_field("photons")] = None
    stops: Annotated[_PerSeverity | None, _sensor_field("stops")] = None
    gain: Annotated[
        Annotated[float | Literal["auto"], BeforeValidator(_as_gain)] | None,
        Field(
            description="The camera's gain: the signal that one electron produces in the "
            "input images, as a fraction of white. Give 0 if they are free of noise. "
            "Default: auto, which estimates it from the images.",
        ),
    ] = None
    read_noise: Annotated[float | None, _sensor_field("read_noise")] = None
    row_noise: Annotated[float | None, _sensor_field("row_noise")] = None
    dark_current: Annotated[float | None, _sensor_field("dark_current")] = None
    black_level: Annotated[float | None, _sensor_field("black_level")] = None
    sensor_bits: Annotated[int | None, _sensor_field("bits")] = None
    encoding: Annotated[Encoding | None, _sensor_field("encoding")] = None


NOISE_OPTIONS = get_type_hints(NoiseOptions, include_extras=True)
# Maps each sensor option to the field of `Sensor` that it sets.
SENSOR_FLAGS = {"sensor_bits" if name == "bits" else name: name for name in SENSOR_OPTIONS}


def corruption_names(corruption: str | tuple[str, ...] | list[str]) -> tuple[str, ...]:
    """Return the value of the `corruption` option as a tuple of names."""
    return (corruption,) if isinstance(corruption, str) else tuple(corruption)


def is_benchmark(given: Options) -> bool:
    """Return whether the options select the SharpDRO paper's benchmark.

    They do with `--mix poisson`, unless the corruptions include `night`. The defaults that scotopic
    adds for everyday use must not change that benchmark.
    """
    return given.get("mix") == "poisson" and NIGHT not in corruption_names(
        given.get("corruption", ())
    )


def default_corruption(given: Options) -> str:
    """Return the name of the corruption that a classifier gets if the user names none.

    It is `night`, except in the paper's benchmark or with `--ladder`. `night` has no published
    severity tables, so both of those select shot noise.
    """
    return SHOT_NOISE if is_benchmark(given) or given.get("ladder") else NIGHT


def has_gain(values: Options) -> bool:
    """Return whether the options give the sensor's gain as a number, instead of "auto".

    A gain of 0, which means that the images are free of noise, counts as given.
    """
    return values.get("gain") not in (None, ESTIMATED)


def sensor_fields(values: Options) -> dict[str, Any]:
    """Convert the sensor options that are set in `values` to keyword arguments for `Sensor`.

    A gain of 0 or "auto" is left out.
    """
    fields = {field: values.get(option) for option, field in SENSOR_FLAGS.items()}
    fields["gain"] = values["gain"] if has_gain(values) and values["gain"] else None
    return {name: value for name, value in fields.items() if value is not None}


def sensor_flags(sensor: Sensor) -> dict[str, Any]:
    """Convert `sensor` to the options that reproduce it, with no value left to be estimated."""
    values = {option: getattr(sensor, field) for option, field in SENSOR_FLAGS.items()}
    return {"gain": 0.0} | {name: value for name, value in values.items() if value is not None}


def expand_sensor_options(options: Options) -> Options:
    """Return `options` with any `Sensor` in `corruption` replaced by "sensor" and its options."""
    corruption = options.get("corruption")
    parts = corruption if isinstance(corruption, list | tuple) else [corruption]
    sensors = [part for part in parts if isinstance(part, Sensor)]
    if not sensors:
        return options
    if len(sensors) > 1:
        raise InputError("A run has one sensor. Give one, and evaluate under the others in turn.")
    if duplicates := [name for name in SENSOR_FLAGS if options.get(name) is not None]:
        raise InputError(
            f"{flag(duplicates[0])} is set by the Sensor too. Drop the separate option, and "
            "set the value in the Sensor."
        )
    names = [SENSOR if isinstance(part, Sensor) else part for part in parts]
    return {**options, **sensor_flags(sensors[0]), "corruption": names}
