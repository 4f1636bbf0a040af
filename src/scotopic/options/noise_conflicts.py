"""Find corruption options that contradict each other, or that override a run's stored options."""

from scotopic.errors import InputError, suggest
from scotopic.options.checks import Options, flag
from scotopic.options.corruptions import CORRUPTION_NAMES
from scotopic.options.data import NONE
from scotopic.options.noise import (
    NIGHT,
    SENSOR,
    SENSOR_FLAGS,
    corruption_names,
    default_corruption,
    has_gain,
    sensor_fields,
)
from scotopic.options.sensor import Sensor

CAMERA_OPTIONS = ("read_noise", "black_level", "encoding")
SENSOR_SEVERITY_OPTIONS = ("photons", "stops")
DEGRADE_OPTIONS = ("tilt", "spare")
_NEED_CORRUPTION = ("ladder", "mix", "degrade", *DEGRADE_OPTIONS)


def check_noise(given: Options) -> None:
    """Raise an `InputError` if the corruption options are invalid, regardless of the data."""
    names = corruption_names(given.get("corruption", ()))
    for name in names:
        if name not in CORRUPTION_NAMES:
            raise InputError(f"--corruption cannot be {name!r}. {suggest(name, CORRUPTION_NAMES)}")
    if NONE in names and len(names) > 1:
        raise InputError(
            "--corruption none stands alone: it cannot be combined with other corruptions. "
            "Drop none, since the uncorrupted images (severity 0) are always scored."
        )
    for option in _NEED_CORRUPTION if NONE in names else ():
        if given.get(option) not in (None, False, NONE):
            raise InputError(
                f"{flag(option)} needs a corruption, but --corruption is none. Drop the "
                "option, or name a corruption."
            )
    for option in SENSOR_FLAGS:
        if option in given and SENSOR not in names:
            raise InputError(f"{flag(option)} describes a sensor. Add --corruption sensor.")
    if "night_camera" in given and NIGHT not in (names or [default_corruption(given)]):
        raise InputError("--night-camera describes night. Add --corruption night, or drop it.")
    # Building a `Sensor` validates its options. A gain that has yet to be estimated could have any
    # value, so the most lenient one is used in its place.
    Sensor.from_dict(({} if has_gain(given) else {"gain": 1e-8}) | sensor_fields(given))


def check_not_degrading(options: Options) -> None:
    """Raise an `InputError` if `--tilt` or `--spare` is set, for a run without `--degrade`."""
    for name in DEGRADE_OPTIONS:
        if options.get(name):
            raise InputError(
                f"{flag(name)} says how to degrade the training images, but --degrade is off. "
                "Add --degrade, or drop it."
            )


def superseded_by(flags: Options) -> list[str]:
    """Return the names of the corruption options whose stored values `flags` make obsolete.

    `flags` are options that the user gives on top of a config file or an earlier run. For example,
    `--corruption none` makes a stored `ladder` obsolete.
    """
    superseded: list[str] = []
    if flags.get("degrade") is False:
        superseded += DEGRADE_OPTIONS
    if flags.get("corruption") == NONE:
        superseded += _NEED_CORRUPTION
    if "corruption" in flags and SENSOR not in corruption_names(flags["corruption"]):
        superseded += SENSOR_FLAGS
    elif any(name in flags for name in SENSOR_SEVERITY_OPTIONS):
        superseded += SENSOR_SEVERITY_OPTIONS
    elif flags.get("gain") == 0:
        superseded.append("stops")
    if (
        NIGHT not in corruption_names(flags.get("corruption", default_corruption(flags)))
        or "unlabelled" in flags
    ):
        superseded.append("night_camera")
    if flags.get("gain"):  # A new gain may belong to a different camera.
        superseded += CAMERA_OPTIONS
    return superseded


def check_resizing(config: Options, flags: Options) -> None:
    """Raise an `InputError` if `flags` change the image size but keep the gain from `config`.

    Resizing averages pixels, so a stored gain is valid only at the stored size.
    """
    before, after = config.get("image_size"), flags.get("image_size")
    keeps_gain = (
        has_gain(config) and config["gain"] and "gain" not in (*flags, *superseded_by(flags))
    )
    if keeps_gain and before and after and before != after:
        raise InputError(
            f"The config's gain is that of images resized to {before}, not to {after}. "
            "Add --gain auto to estimate it again, or give --gain."
        )
