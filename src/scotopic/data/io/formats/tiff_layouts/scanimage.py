"""Read ScanImage's TIFF recordings, from version 3 on.

The pages run through the saved channels, then the frames of a slice, the slices of a volume, and
the volumes. The settings say what was planned, and a file may begin or end anywhere in that plan.
"""

import math
import re
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import tifffile
from tifffile import TiffFile, TiffPage

from scotopic.data.io.formats.spacing import spacing_of
from scotopic.data.io.formats.tiff_layouts.images import TiffImage, series_of

KIND = "scanimage"

_PREFIX = re.compile(r"^(scanimage\.)?SI\d*\.|^state\.")
# Each setting's names, from the newest version of ScanImage to the oldest.
_NAMES = {
    "channels": ("hChannels.channelSave", "channelsSave"),
    "channel_count": ("acq.numberOfChannelsSave",),
    "stack_enabled": ("hStackManager.enable",),
    "stack_mode": ("hStackManager.stackMode",),
    "fast_z": ("hFastZ.enable", "fastZEnable"),
    "slices": (
        *("hStackManager.actualNumSlices", "hStackManager.numSlices"),
        *("stackNumSlices", "acq.numberOfZSlices"),
    ),
    "frames_per_slice": ("hStackManager.framesPerSlice", "acqNumFrames", "acq.numberOfFrames"),
    "averaged": ("hScan2D.logAverageFactor", "acqNumAveragedFrames", "acq.numAvgFramesSave"),
    "frames_per_volume": ("hStackManager.numFramesPerVolume",),
    "frames_with_flyback": ("hStackManager.numFramesPerVolumeWithFlyback",),
    "has_flyback": ("hFastZ.discardFlybackFrames", "fastZDiscardFlybackFrames"),
    "flyback": ("hFastZ.numDiscardFlybackFrames", "fastZNumDiscardFrames"),
    "first_frame": ("frameNumberAcquisition", "frameNumbers", "Frame Number"),
    "frame_period": ("hRoiManager.scanFramePeriod", "scanFramePeriod"),
    "frame_rate": ("hRoiManager.scanFrameRate", "scanFrameRate", "acq.frameRate"),
    "z_step": (
        *("hStackManager.actualStackZStepSize", "hStackManager.stackZStepSize"),
        *("stackZStepSize", "acq.zStepSize"),
    ),
}


class _Plan(NamedTuple):
    """The planned axes of a recording's frames.

    `sizes` gives the lengths of all axes but the first, which grows as long as the recording runs.
    """

    axes: str
    sizes: tuple[int, ...] = ()


def find_images(tiff: TiffFile, pages: list[TiffPage]) -> list[TiffImage]:
    """List the single recording in a ScanImage file. The list is empty for any other file."""
    if not pages[0].is_scanimage or tiff.is_shaped or tiff.is_ome or tiff.is_imagej:
        return []
    settings = _settings(tiff, pages[0])
    channels = _count(settings, "channel_count", np.size(settings.get("channels", 1)))
    if not (frames := len(pages) // channels):
        raise ValueError(f"it holds {len(pages)} of its first frame's {channels} channels")
    plan, averaged = _plan(settings), _count(settings, "averaged")
    volume = math.prod(plan.sizes)
    start = (_count(settings, "first_frame") - 1) // averaged % volume
    sizes = (math.ceil((start + frames) / volume), *plan.sizes, channels)
    placed = [*[None] * (start * channels), *pages[: frames * channels]]
    series = series_of(placed, plan.axes + "C", sizes, KIND)
    recorded = range(start, start + frames) if start or frames % volume else None

    period = _number(settings, "frame_period") or 1 / (_number(settings, "frame_rate") or math.inf)
    time_step = period * averaged * (volume if plan.axes[0] == "T" else 1)
    steps = {"T": (time_step, "s"), "Z": (settings.get("z_step"), "µm")}
    return [TiffImage(series, spacing=spacing_of(series.axes, steps), recorded=recorded)]


def settings_text(page: TiffPage) -> str:
    """Return the settings as ScanImage wrote them."""
    return page.software if page.software.startswith("SI.") else page.description


def _settings(tiff: TiffFile, page: TiffPage) -> dict[str, Any]:
    """Read the settings in `_NAMES` from the first page's tags and from the file's header."""
    wanted = {name for names in _NAMES.values() for name in names}
    values = {}
    for line in (*page.description.splitlines(), *page.software.splitlines()):
        name, _, value = line.partition("=")
        if (name := _PREFIX.sub("", name.strip())) in wanted and value.strip():
            values[name] = tifffile.matlabstr2py(value.strip())
    with suppress(ValueError, AttributeError):  # Before 2016, files had no such header.
        header = tifffile.read_scanimage_metadata(tiff.filehandle)[0]
        values |= {_PREFIX.sub("", name): value for name, value in header.items()}
    return {
        setting: values[name]
        for setting, names in _NAMES.items()
        for name in reversed(names)
        if values.get(name, []) != []
    }


def _number(settings: dict[str, Any], name: str) -> float:
    """Return a setting that is a positive, finite number, or else 0."""
    value = settings.get(name)
    return value if isinstance(value, int | float) and 0 < value < math.inf else 0


def _count(settings: dict[str, Any], name: str, default: int = 1) -> int:
    """Return a positive setting as an integer, or `default` if it is missing or invalid."""
    return int(_number(settings, name)) or default


def _plan(settings: dict[str, Any]) -> _Plan:
    """Derive the axes of a recording, such as time and depth, from ScanImage's `settings`."""
    slices, averaged = _count(settings, "slices"), _count(settings, "averaged")
    if slices == 1 or not settings.get("stack_enabled", True):
        return _Plan("T")
    frames_per_slice = _count(settings, "frames_per_slice")
    if settings.get("stack_mode", "fast" if settings.get("fast_z") else "slow") != "fast":
        if settings.get("frames_per_slice") == math.inf:  # The first slice never ends.
            return _Plan("T")
        repeats = frames_per_slice // averaged
        return _Plan("RZT", (slices, repeats)) if repeats > 1 else _Plan("TZ", (slices,))
    # Before the setting that enables a stack existed, a fast volume had one frame in each slice.
    planned = slices * frames_per_slice if "stack_enabled" in settings else slices
    frames = _count(settings, "frames_per_volume", planned)
    flyback = _count(settings, "flyback", 0) if settings.get("has_flyback", True) else 0
    flyback = _count(settings, "frames_with_flyback", frames + flyback) - frames
    repeats = max(1, frames // slices // averaged)
    if repeats > 1 and not flyback:
        return _Plan("TZQ", (slices, repeats))
    return _Plan("TZ", (slices * repeats + flyback,))
