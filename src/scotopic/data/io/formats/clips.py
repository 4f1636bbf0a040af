"""Read videos and animations (clips) as frames that are named by time: `gate.mp4#t=1.500`."""

import os
import re
import threading
import weakref
from contextlib import ExitStack, closing
from functools import lru_cache
from pathlib import Path

import numpy as np

from scotopic.data.io.formats.animation import AnimationDecoder, animation_timeline, is_animation
from scotopic.data.io.formats.picture import Picture
from scotopic.data.io.formats.suffixes import VIDEO_SUFFIXES
from scotopic.data.io.formats.timeline import Timeline
from scotopic.data.io.formats.video import VideoDecoder
from scotopic.data.io.formats.video_timeline import VideoTimeline, video_timeline
from scotopic.data.pixels.arrays import Pixels
from scotopic.errors import InputError

_FEWEST_FRAMES = 8
_ROUNDING = 0.0006  # Seconds. Names give the time to a thousandth.
_NAME = re.compile(r"(.+)#t=([0-9]+(?:\.[0-9]+)?)")
_REMEMBERED_CLIPS = 4096


class ClipReader:
    """A reader of clip frames that keeps the most recent video or animation open.

    Frames that are requested in order are therefore decoded in one pass. The clip is closed when
    another is read, or when the reader is garbage-collected.
    """

    def __init__(self) -> None:
        self._files, self._lock = ExitStack(), threading.Lock()
        self._timeline: Timeline | None = None
        self._last: tuple[int, Pixels] | None = None
        weakref.finalize(self, self._files.close)

    def read(self, path: str, timeline: Timeline, index: int) -> Pixels:
        """Decode frame `index` of the clip at `path`, and return it as [H, W, C].

        `timeline` is that clip's list of frame times.
        """
        with self._lock:
            # If decoding fails, the next call opens the clip afresh.
            opened, self._timeline = self._timeline, None
            if opened is not timeline:
                self._files.close()
                self._decoder = self._files.enter_context(closing(_decoder(path, timeline)))
                self._last = None
            if self._last is None or self._last[0] != index:
                self._last = index, np.atleast_3d(self._decoder.read(index))
            self._timeline = timeline
            return self._last[1]


def is_clip(path: str) -> bool:
    """Return whether `path` is a video or an animated image."""
    return _is_video(path) or is_animation(path)


def frame_name(path: str, time: float | None) -> str:
    """Return a clip frame's name, such as `gate.mp4#t=1.500`, or `path` if `time` is None."""
    return path if time is None else f"{path}#t={time:.3f}"


def path_and_time(name: str) -> tuple[str, float | None]:
    """Split a name such as `gate.mp4#t=1.500` into its path and its time in seconds, or None."""
    match = _NAME.fullmatch(name)
    return (match[1], float(match[2])) if match else (name, None)


def sampled_times(path: str, every: float | None = None, most: int | None = None) -> list[float]:
    """Choose evenly spaced frames of a clip, and return their times in seconds.

    `every` is the interval in seconds. The default is one second, or less for a short clip so that
    it gives about eight frames. The interval is widened to give no more than `most` frames.
    """
    times = _timeline(path).times
    step = max(every or min(1, times[-1] / (_FEWEST_FRAMES - 1)), 1e-3)
    step = max(step, times[-1] / (most - 1)) if most else step
    slots = np.floor((times + _ROUNDING) / step)
    return [round(time, 3) for time in times[np.unique(slots, return_index=True)[1]].tolist()]


def open_frame(path: str, time: float, reader: ClipReader | None = None) -> Picture:
    """Open the first frame of a clip at or after `time`, in seconds, without decoding it yet.

    Pass the same `reader` for several frames, so that the clip is only opened once.
    """
    timeline = _timeline(path)
    index = int(np.searchsorted(timeline.times, time - _ROUNDING))
    if index == len(timeline.times):
        raise InputError(
            f"it ends at {timeline.times[-1]:g} s, before {time:g} s. Correct the time."
        )

    def load(_: float) -> Pixels:
        return (reader or ClipReader()).read(path, timeline, index)

    return Picture(timeline.shape, timeline.bits, load, timeline.orientation)


def _is_video(path: str) -> bool:
    return path.lower().endswith(VIDEO_SUFFIXES)


def _decoder(path: str, timeline: Timeline) -> VideoDecoder | AnimationDecoder:
    """Open a clip with the video decoder or the animation decoder, whichever its timeline needs."""
    if isinstance(timeline, VideoTimeline):
        return VideoDecoder(path, timeline)
    return AnimationDecoder(path)


def _timeline(path: str) -> Timeline:
    """Return a clip's timeline, which is cached in memory until the file changes."""
    status = Path(path).stat()
    return _cached_timeline(os.path.abspath(path), status.st_size, status.st_ctime_ns)  # noqa: PTH100


@lru_cache(_REMEMBERED_CLIPS)
def _cached_timeline(path: str, *stamp: int) -> Timeline:
    """Read a clip's timeline. `stamp`, the file's size and time, only serves as the cache's key."""
    return video_timeline(path) if _is_video(path) else animation_timeline(path)
