"""Videos and animations, as frames that are named by their time: `gate.mp4#t=1.500`."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageSequence

from scotopic.data.io.formats.picture import Picture, check_size
from scotopic.data.io.formats.pillow import shown
from scotopic.data.io.formats.suffixes import VIDEO_SUFFIXES
from scotopic.data.pixels.arrays import Pixels, Shape
from scotopic.errors import InputError, needs

_ANIMATION_SUFFIXES, _ANIMATION_FORMATS = (".gif", ".webp", ".apng"), ("GIF", "WEBP", "PNG")
_USUAL_DELAY = 100  # Milliseconds, for a frame of an animation that states none.
_FEWEST_FRAMES = 8
_ROUNDING = 0.0006  # Seconds. Names give the time to a thousandth.
_MOST_MISSING = 0.5  # Seconds. A sound track may outlast the picture a little.
_NAME = re.compile(r"(.+)#t=([0-9]+(?:\.[0-9]+)?)")
# FFmpeg goes by a file's content, and a playlist under a video's name would open other files.
_ONLY_VIDEOS = {"format_whitelist": "asf,avi,jpeg_pipe,matroska,mjpeg,mov,mpeg,mpegts,mpegvideo"}
_ORIENTATIONS = {90: 8, 180: 3, 270: 6}  # By the degrees to turn a frame anticlockwise.


class _Clip(NamedTuple):
    times: list[float]  # Of each frame, in seconds from the first.
    shape: Shape
    bits: int = 8
    orientation: int = 1
    start: float = 0  # The first frame's own time stamp.


def is_clip(path: str) -> bool:
    if path.lower().endswith(_ANIMATION_SUFFIXES):
        with suppress(Exception), Image.open(path, formats=_ANIMATION_FORMATS) as image:
            return bool(getattr(image, "is_animated", False))
    return path.lower().endswith(VIDEO_SUFFIXES)


def frame_name(path: str, time: float | None) -> str:
    return path if time is None else f"{path}#t={time:.3f}"


def path_and_time(name: str) -> tuple[str, float | None]:
    """The inverse of `frame_name`."""
    match = _NAME.fullmatch(name)
    return (match[1], float(match[2])) if match else (name, None)


def sampled_times(path: str, every: float | None = None, most: int | None = None) -> list[float]:
    """A frame `every` so many seconds; by default one a second, or eight of a shorter clip."""
    times = np.array(_clip(path).times)
    step = max(every or min(1, times[-1] / (_FEWEST_FRAMES - 1)), 1e-3)
    step = max(step, times[-1] / (most - 1)) if most else step
    slots = np.floor((times + _ROUNDING) / step)
    return [round(time, 3) for time in times[np.unique(slots, return_index=True)[1]].tolist()]


def open_frame(path: str, time: float) -> Picture:
    """The first frame from `time` on."""
    clip = _clip(path)
    place = int(np.searchsorted(clip.times, time - _ROUNDING))
    if place == len(clip.times):
        raise InputError(f"it ends at {clip.times[-1]:g} s, before {time:g} s. Correct the time.")
    read = _video_frame if _is_video(path) else _animation_frame
    return Picture(
        clip.shape, clip.bits, lambda _: np.atleast_3d(read(path, clip, place)), clip.orientation
    )


def _is_video(path: str) -> bool:
    return path.lower().endswith(VIDEO_SUFFIXES)


def _clip(path: str) -> _Clip:
    status = Path(path).stat()
    return _surveyed(os.path.abspath(path), status.st_size, status.st_ctime_ns)  # noqa: PTH100


@lru_cache(64)
def _surveyed(path: str, *stamp: int) -> _Clip:
    return _video(path) if _is_video(path) else _animation(path)


def _animation(path: str) -> _Clip:
    with Image.open(path, formats=_ANIMATION_FORMATS) as image:
        check_size(3, image.height, image.width)
        delays = [0]
        for frame in ImageSequence.Iterator(image):
            frame.load()
            delays.append(frame.info.get("duration") or _USUAL_DELAY)
        return _Clip((np.cumsum(delays[:-1]) / 1000).tolist(), (3, image.height, image.width))


def _animation_frame(path: str, clip: _Clip, place: int) -> Pixels:
    with Image.open(path, formats=_ANIMATION_FORMATS) as image:
        image.seek(place)
        return shown(image.convert("RGBA"))


@contextmanager
def _opened(path: str) -> Iterator[tuple[Any, Any]]:
    """The container, and its video stream."""
    needs("a video", "av")
    import av

    with (
        Path(path).open("rb") as file,
        av.open(file, "r", container_options=_ONLY_VIDEOS, metadata_errors="replace") as container,
    ):
        if not container.streams.video:
            raise InputError("it holds no pictures. Remove it.")
        yield container, container.streams.video[0]


def _video(path: str) -> _Clip:
    """From the packets' time stamps, so that only the first frame is decoded."""
    with _opened(path) as (container, stream):
        check_size(3, stream.height, stream.width)
        first = next(container.decode(stream))
    with _opened(path) as (container, stream):
        stamps, end = [], 0.0
        for packet in container.demux():
            if (stamp := packet.dts if packet.pts is None else packet.pts) is None:
                continue
            if packet.is_corrupt:
                raise ValueError(f"at {float(stamp * packet.time_base):.1f} s")
            end = max(end, float((stamp + (packet.duration or 0)) * packet.time_base))
            if packet.stream.index == stream.index and not packet.is_discard:
                stamps.append(float(stamp * packet.time_base))
        stated = (container.duration or 0) / 1e6
        if container.format.name == "avi":  # Without its index, the duration is a guess.
            stated = float(stream.frames * stream.time_base)
    if end < stated - min(_MOST_MISSING, stated / 5):
        raise ValueError(f"it ends after {end:.1f} of {stated:.1f} s")
    times, parts = np.unique(stamps), first.format.components
    grey = first.format.name.startswith("gray")
    return _Clip(
        (times - times[0]).tolist(),
        (1 if grey else 3, first.height, first.width),
        16 if parts[0].bits > 8 else 8,
        _ORIENTATIONS.get(round(first.rotation) % 360, 1),
        times[0] if first.time is None else first.time,
    )


def _video_frame(path: str, clip: _Clip, place: int) -> Pixels:
    wanted = clip.start + clip.times[place]
    frame = _sought(path, wanted) if place else None
    if frame is None:
        with _opened(path) as (container, stream):
            for count, frame in enumerate(container.decode(stream)):  # noqa: B007
                if count == place:
                    break
    assert frame is not None
    if frame.is_corrupt:
        raise ValueError(f"at {clip.times[place]:.1f} s")
    channels, height, width = clip.shape
    form = {(1, 8): "gray", (1, 16): "gray16le", (3, 8): "rgb24", (3, 16): "rgb48le"}
    return np.asarray(
        frame.to_ndarray(width=width, height=height, format=form[channels, clip.bits])
    )


def _sought(path: str, time: float) -> Any:
    """None if seeking misses the frame, as it can in streams without an index."""
    with _opened(path) as (container, stream), suppress(OSError, ValueError):
        container.seek(round(time / stream.time_base), stream=stream)
        for frame in container.decode(stream):
            if frame.time is None or frame.time > time + _ROUNDING:
                break
            if frame.time >= time - _ROUNDING:
                return frame
    return None
