"""Nikon's ND2 files."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import nd2

from scotopic.data.io.formats.frames import Fetch, from_frames
from scotopic.data.io.formats.hyperstack import Stack
from scotopic.data.io.formats.instruments.images import POSITION, Image, stacks_of
from scotopic.data.io.formats.ome import channel_fields
from scotopic.data.pixels.arrays import Pixels

_AXES = {"P": POSITION} | {letter: letter for letter in "TZCYXS"}


def stacks_in(path: str, _: str | None) -> list[Stack]:
    with nd2.ND2File(path) as file:
        axes = "".join(_AXES.get(name, "Q") for name in file.sizes)
        shape, dtype = file.shape, file.dtype
        channels = [] if file.is_legacy else file.metadata.channels or []
        steps = _time_step(file)
        for channel in channels[:1]:
            sizes = zip(channel.volume.axesCalibration, channel.volume.axesCalibrated, strict=True)
            steps |= {
                letter: (step, "µm")
                for letter, (step, calibrated) in zip("XYZ", sizes, strict=True)
                if calibrated
            }

    @contextmanager
    def fetching() -> Iterator[Fetch]:
        with nd2.ND2File(path) as file:

            def frame(number: int) -> Pixels:
                with file:  # Closing it releases the pages that it has mapped.
                    return file.read_frame(number).copy()

            yield from_frames(shape, sum(letter not in "CYXS" for letter in axes), frame)

    fields = [
        channel_fields(
            one.name,
            one.color[:3],
            EmissionWavelength=one.emissionLambdaNm,
            ExcitationWavelength=one.excitationLambdaNm,
        )
        for one in (channel.channel for channel in channels)
    ]
    return stacks_of(Image(axes, shape, dtype, fetching, steps, fields), path)


def _time_step(file: nd2.ND2File) -> dict[str, tuple[Any, str]]:
    """A series that runs as fast as it can has no period, but a measured interval."""
    periods = []
    for loop in file.experiment:
        if loop.type == "TimeLoop":
            periods.append(loop.parameters)
        elif loop.type == "NETimeLoop":
            periods += loop.parameters.periods
    steps = {one.periodMs or one.periodDiff.avg for one in periods}
    return {"T": (steps.pop(), "ms")} if len(steps) == 1 else {}
