"""The options of noise that contradict each other, or that replace stored ones."""

from scotopic.errors import InputError, suggest
from scotopic.options.checks import Options, flag
from scotopic.options.corruptions import CORRUPTION_NAMES
from scotopic.options.data import NONE
from scotopic.options.noise import (
    NIGHT,
    SENSOR,
    SENSOR_FLAGS,
    default_corruption,
    has_gain,
    named,
    sensor_fields,
)
from scotopic.options.sensor import Sensor

OF_THE_CAMERA = ("read_noise", "black_level", "encoding")
SEVERITIES_OF_SENSOR = ("photons", "stops")
OF_DEGRADING = ("tilt", "spare")
_NEED_CORRUPTION = ("ladder", "mix", "degrade", *OF_DEGRADING)


def check_noise(given: Options) -> None:
    """Refuse what is wrong whatever the data."""
    names = named(given.get("corruption", ()))
    for name in names:
        if name not in CORRUPTION_NAMES:
            raise InputError(f"--corruption cannot be {name!r}. {suggest(name, CORRUPTION_NAMES)}")
    if NONE in names and len(names) > 1:
        raise InputError("--corruption none stands alone. Severity 0 is scored in any case.")
    for option in _NEED_CORRUPTION if NONE in names else ():
        if given.get(option) not in (None, False, NONE):
            raise InputError(f"{flag(option)} needs a corruption. Drop it, or name one.")
    for option in SENSOR_FLAGS:
        if option in given and SENSOR not in names:
            raise InputError(f"{flag(option)} describes a sensor. Add --corruption sensor.")
    if "night_camera" in given and NIGHT not in (names or [default_corruption(given)]):
        raise InputError("--night-camera describes night. Add --corruption night, or drop it.")
    # A gain that is yet to be estimated may be any, so the most lenient one stands in.
    Sensor.from_dict(({} if has_gain(given) else {"gain": 1e-8}) | sensor_fields(given))


def check_not_degrading(options: Options) -> None:
    """Of a run without --degrade."""
    for name in OF_DEGRADING:
        if options.get(name):
            raise InputError(f"{flag(name)} says how to degrade. Add --degrade, or drop it.")


def superseded_by(flags: Options) -> list[str]:
    """The stored options of noise that `flags` replace, or leave nothing to act on."""
    idle: list[str] = []
    if flags.get("degrade") is False:
        idle += OF_DEGRADING
    if flags.get("corruption") == NONE:
        idle += _NEED_CORRUPTION
    if "corruption" in flags and SENSOR not in named(flags["corruption"]):
        idle += SENSOR_FLAGS
    elif any(name in flags for name in SEVERITIES_OF_SENSOR):
        idle += SEVERITIES_OF_SENSOR
    elif flags.get("gain") == 0:
        idle.append("stops")
    if (
        NIGHT not in named(flags.get("corruption", default_corruption(flags)))
        or "unlabelled" in flags
    ):
        idle.append("night_camera")
    if flags.get("gain"):  # It may be another camera's.
        idle += OF_THE_CAMERA
    return idle


def check_resizing(config: Options, flags: Options) -> None:
    """A stored gain is that of pixels at the stored size."""
    before, after = config.get("image_size"), flags.get("image_size")
    kept = has_gain(config) and config["gain"] and "gain" not in (*flags, *superseded_by(flags))
    if kept and before and after and before != after:
        raise InputError(
            f"The config's gain is that of images resized to {before}, not to {after}. "
            "Add --gain auto to estimate it again, or give --gain."
        )
