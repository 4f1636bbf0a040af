"""Convert the physical steps along a stack's axes to micrometres and seconds."""

import math
from collections.abc import Mapping
from typing import Any

_MICROMETRES = {
    **dict.fromkeys(("å", "angstrom"), 1e-4),
    **dict.fromkeys(("pm", "picometer"), 1e-6),
    **dict.fromkeys(("nm", "nanometer"), 1e-3),
    **dict.fromkeys(("µm", "μm", r"\u00b5m", "um", "micron", "microns", "micrometer"), 1.0),
    **dict.fromkeys(("mm", "millimeter"), 1e3),
    **dict.fromkeys(("cm", "centimeter"), 1e4),
    **dict.fromkeys(("m", "meter"), 1e6),
}
_SECONDS = {
    **dict.fromkeys(("µs", "μs", "us", "microsecond"), 1e-6),
    **dict.fromkeys(("ms", "msec", "millisecond"), 1e-3),
    **dict.fromkeys(("s", "sec", "second", "seconds"), 1.0),
    **dict.fromkeys(("min", "minute", "minutes"), 60.0),
    **dict.fromkeys(("h", "hr", "hour", "hours"), 3600.0),
}


def spacing_of(letters: str, steps: Mapping[str, tuple[Any, Any]]) -> dict[str, float]:
    """Return the step along each of the axes `letters`, in micrometres or (for T) in seconds.

    `steps` maps an axis's letter to its step and the name of its unit. Missing or invalid steps and
    unknown units are left out.
    """
    spacing = {}
    for letter, (step, unit) in steps.items():
        units = _SECONDS if letter == "T" else _MICROMETRES
        try:
            value = abs(float(step)) * units[str(unit).lower()]
        except (KeyError, TypeError, ValueError):
            continue
        if letter in letters and letter in "TZYX" and 0 < value < math.inf:
            spacing[letter] = value
    return spacing
