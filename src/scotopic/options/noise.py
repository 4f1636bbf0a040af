"""The options that say what severities mean. `train`, `evaluate` and `corrupt` share them."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any, Literal, get_type_hints

from pydantic import BeforeValidator, Field

from scotopic.errors import InputError
from scotopic.options.checks import Options, flag
from scotopic.options.sensor import SENSOR_OPTIONS, Encoding, Sensor

Ladder = Literal["cifar", "imagenet64", "imagenet"]

NIGHT, SENSOR, SHOT_NOISE = "night", "sensor", "shot_noise"
ESTIMATED = "auto"  # In place of a gain.


def _as_corruptions(value: Any) -> Any:
    """One name stays text, and several become a tuple, however they were written."""
    parts = value if isinstance(value, list | tuple) else [value]
    if not all(isinstance(part, str) for part in parts):
        raise ValueError("Give one name, or a list of names")
    names = tuple(dict.fromkeys(" ".join(parts).replace(",", " ").split()))
    if not names:
        raise ValueError("Name at least one, or give none")
    return names[0] if len(names) == 1 else names


def _as_five(value: Any) -> Any:
    value = value.tolist() if hasattr(value, "tolist") else value
    if not isinstance(value, list | tuple) or len(value) != 5:
        raise ValueError("Give five numbers, one for each severity from 1 to 5")
    return tuple(value)


def _as_camera(value: Any) -> Any:
    numbers = tuple(map(float, value)) if isinstance(value, list | tuple) else ()
    if len(numbers) != 3 or not all(0 <= one <= 1 for one in numbers) or not 0 < numbers[0] < 1:
        raise ValueError("Give three shares from 0 to 1, such as 0.22 0.005 0.1")
    return numbers


def _as_gain(value: Any) -> Any:
    if value == ESTIMATED:
        return value
    with suppress(TypeError, ValueError):
        if 0 <= float(value) <= 1:
            return float(value)
    raise ValueError("Give a share of white from 0 to 1, or auto")


_Five = Annotated[tuple[float, ...], BeforeValidator(_as_five)]


def _of_sensor(name: str) -> Any:
    return SENSOR_OPTIONS[name].__metadata__[0]


@dataclass(frozen=True, kw_only=True)
class NoiseOptions:
    """The sensor's fields are None unless `corruption` names it."""

    corruption: Annotated[
        Annotated[tuple[str, ...] | str, BeforeValidator(_as_corruptions)],
        Field(description="One or more simulated corruptions, each with severities 1 to 5."),
    ] = "shot_noise"
    ladder: Annotated[
        Ladder | None,
        Field(description="The published set of severity constants. Default: by image size."),
    ] = None
    night_camera: Annotated[
        Annotated[tuple[float, ...], BeforeValidator(_as_camera)] | None,
        Field(
            description="For night, at severity 3: the share of the light that is left, the noise "
            "in black, and the share of grey frames. Default: fitted to --unlabelled."
        ),
    ] = None
    photons: Annotated[_Five | None, _of_sensor("photons")] = None
    stops: Annotated[_Five | None, _of_sensor("stops")] = None
    gain: Annotated[
        Annotated[float | Literal["auto"], BeforeValidator(_as_gain)] | None,
        Field(
            description="What one electron adds to the images as given, as a share of white; "
            "0 if they are free of noise. Default: auto, estimated from them.",
        ),
    ] = None
    read_noise: Annotated[float | None, _of_sensor("read_noise")] = None
    row_noise: Annotated[float | None, _of_sensor("row_noise")] = None
    dark_current: Annotated[float | None, _of_sensor("dark_current")] = None
    black_level: Annotated[float | None, _of_sensor("black_level")] = None
    sensor_bits: Annotated[int | None, _of_sensor("bits")] = None
    encoding: Annotated[Encoding | None, _of_sensor("encoding")] = None


NOISE_OPTIONS = get_type_hints(NoiseOptions, include_extras=True)
# Each option of the sensor, and the field of `Sensor` that it sets.
SENSOR_FLAGS = {"sensor_bits" if name == "bits" else name: name for name in SENSOR_OPTIONS}


def named(corruption: str | tuple[str, ...] | list[str]) -> tuple[str, ...]:
    return (corruption,) if isinstance(corruption, str) else tuple(corruption)


def is_benchmark(given: Options) -> bool:
    """Whether the options ask for the paper's benchmark, which no default of ours may alter."""
    return given.get("mix") == "poisson" and NIGHT not in named(given.get("corruption", ()))


def default_corruption(given: Options) -> str:
    """Return a classifier's default. `night` has no ladders, so naming one selects shot noise."""
    return SHOT_NOISE if is_benchmark(given) or given.get("ladder") else NIGHT


def has_gain(values: Options) -> bool:
    """Whether there is nothing to estimate."""
    return values.get("gain") not in (None, ESTIMATED)


def sensor_fields(values: Options) -> dict[str, Any]:
    """Return the fields of `Sensor` that the options `values` give."""
    fields = {field: values.get(option) for option, field in SENSOR_FLAGS.items()}
    fields["gain"] = values["gain"] if has_gain(values) and values["gain"] else None
    return {name: value for name, value in fields.items() if value is not None}


def sensor_flags(sensor: Sensor) -> dict[str, Any]:
    """Return the options that give `sensor` again, and leave nothing to estimate."""
    values = {option: getattr(sensor, field) for option, field in SENSOR_FLAGS.items()}
    return {"gain": 0.0} | {name: value for name, value in values.items() if value is not None}


def with_sensor_spelt_out(options: Options) -> Options:
    """Replace a `Sensor` among the corruptions by the name `sensor` and its options."""
    given = options.get("corruption")
    parts = given if isinstance(given, list | tuple) else [given]
    sensors = [part for part in parts if isinstance(part, Sensor)]
    if not sensors:
        return options
    if len(sensors) > 1:
        raise InputError("A run has one sensor. Give one, and evaluate under the others in turn.")
    if twice := [name for name in SENSOR_FLAGS if options.get(name) is not None]:
        raise InputError(f"{flag(twice[0])} is set by the Sensor too. Give it there alone.")
    names = [SENSOR if isinstance(part, Sensor) else part for part in parts]
    return {**options, **sensor_flags(sensors[0]), "corruption": names}
