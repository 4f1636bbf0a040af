"""Read Nikon's ND2 files."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import nd2
import numpy as np

from scotopic.data.io.formats.frames import Fetch, from_frames
from scotopic.data.io.formats.hyperstack import Stack, UnreadImage
from scotopic.data.io.formats.instruments.images import POSITION, Image, stacks_of
from scotopic.data.io.formats.instruments.request import Request
from scotopic.data.io.formats.ome import channel_fields
from scotopic.data.pixels.arrays import Pixels
from scotopic.errors import InputError

_LOOPS = {"P": POSITION, "T": "T", "Z": "Z"}


def stacks_in(path: str, _: Request) -> list[Stack | UnreadImage]:
    """List the stacks of each stage position in an ND2 file, with only the acquired frames."""
    with nd2.ND2File(path) as file:
        attributes, dtype, samples = file.attributes, file.dtype, file.components_per_channel
        if attributes.compressionType == "lossy" and not file.is_legacy:
            raise InputError("its lossy compression is not supported. Save it uncompressed.")
        loops = {name: size for name, size in file.sizes.items() if name not in "CYXS"}
        planned = math.prod(loops.values())
        stored = list(range(planned)) if file.is_legacy else _stored_frames(file)
        declared = 0 if file.is_legacy else max(attributes.sequenceCount, len(stored))
        is_bgr = samples == 3 and not file.is_legacy
        channels, steps = _channels(file), _time_step(file)
    for channel in channels[:1]:
        sizes = zip(channel.volume.axesCalibration, channel.volume.axesCalibrated, strict=True)
        steps |= {
            letter: (step, "µm")
            for letter, (step, calibrated) in zip("XYZ", sizes, strict=True)
            if calibrated
        }
    axes = "".join(_LOOPS.get(name, "Q") for name in loops) + "CYXS"
    frame_shape = (attributes.channelCount or 1, attributes.heightPx, attributes.widthPx or 1)
    shape = (*loops.values(), *frame_shape, samples)

    @contextmanager
    def fetching() -> Iterator[Fetch]:
        with nd2.ND2File(path) as file:

            def frame(number: int) -> Pixels:
                with file:  # Closing it releases the pages that it has mapped.
                    pixels = file.read_frame(number).copy().reshape(*frame_shape, samples)
                return pixels[..., ::-1] if is_bgr else pixels  # nd2 leaves blue first.

            yield from_frames(shape, len(loops), frame)

    fields = [
        channel_fields(
            meta.name,
            meta.color[:3],
            EmissionWavelength=meta.emissionLambdaNm,
            ExcitationWavelength=meta.excitationLambdaNm,
        )
        for meta in (channel.channel for channel in channels)
    ]
    places = (np.unravel_index(n, shape[: len(loops)]) for n in stored if n < planned)
    recorded = [tuple(map(int, place)) for place in places]
    if not recorded:
        raise ValueError("it has no frames")
    stacks = stacks_of(Image(axes, shape, dtype, fetching, steps, fields, recorded=recorded), path)
    if declared > len(recorded):
        reason = f"{declared - len(recorded)} of its frames are missing or lie outside its loops"
        stacks.append(UnreadImage(f"{reason}. Export it as OME-TIFF."))
    return stacks


def _stored_frames(file: nd2.ND2File) -> list[int]:
    """List the numbers of the frames that the file holds. nd2 gives zeros for any other."""
    names = file._rdr.chunkmap  # type: ignore[attr-defined]
    prefix = b"ImageDataSeq|"
    return sorted(int(name[len(prefix) : -1]) for name in names if name.startswith(prefix))


def _channels(file: nd2.ND2File) -> list[nd2.structures.Channel]:
    """Return the metadata of each channel, or an empty list if none can be read."""
    try:
        return [] if file.is_legacy else file.metadata.channels or []
    except UnboundLocalError:  # nd2 raises this error for a channel that names no probe.
        return []


def _time_step(file: nd2.ND2File) -> dict[str, tuple[Any, str]]:
    """Return the step and unit of the time axis under "T", or {} if there is no single step.

    A series that was acquired as fast as possible has no nominal period, so its measured average
    interval is used.
    """
    periods = []
    for loop in file.experiment:
        if loop.type == "TimeLoop":
            periods.append(loop.parameters)
        elif loop.type == "NETimeLoop":
            periods += loop.parameters.periods
    steps = {period.periodMs or period.periodDiff.avg for period in periods}
    return {"T": (steps.pop(), "ms")} if len(steps) == 1 else {}
