"""List a video's frames and their times, and find how a player would show them."""

import math
import struct
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from scotopic.data.io.formats.picture import check_size
from scotopic.data.io.formats.timeline import Timeline
from scotopic.data.io.formats.video_damage import PacketLog
from scotopic.errors import InputError, require_packages

# Only these demuxers are allowed. FFmpeg detects the format from a file's content, and a playlist
# that is named like a video would make it open other files.
_DEMUXERS = (
    "asf,avi,dv,flv,h264,hevc,jpeg_pipe,m4v,matroska,mjpeg,mov,mpeg,mpegts,mpegvideo,mxf,ogg"
)
# Broadcast streams state no length, and may be joined, so that their clock jumps.
_BROADCAST_FORMATS = ("mpeg", "mpegts")
# Seconds. As in FFmpeg, a longer step in such a clock marks where two streams were joined.
_LONGEST_GAP = 10
_USUAL_RATE = 25
_PROGRESSIVE = (0, 1)  # FFmpeg's field orders "unknown" and "progressive".
# The EXIF orientation, indexed by whether the axes are swapped, whether the columns are then
# reversed, and whether the rows are.
_ORIENTATIONS = np.array([[[1, 4], [2, 3]], [[5, 8], [6, 7]]])


class KeyFrame(NamedTuple):
    """A frame at which decoding can start: its index and its presentation timestamp."""

    frame_index: int
    pts: int


@dataclass(frozen=True, eq=False)
class VideoTimeline(Timeline):
    """The `Timeline` of a video, with the information that is needed to seek in it.

    Attributes:
        key_frames: The frames at which decoding can start, in order.
        stamps: Each frame's presentation time stamp, or None if frames must be counted.
        first_form: The `stored_form` of the first frame.
    """

    key_frames: list[KeyFrame] = field(default_factory=list)
    stamps: NDArray[np.int64] | None = None
    first_form: tuple[int, int, float] = (0, 0, 1)


def stored_form(frame: Any, stream: Any) -> tuple[int, int, float]:
    """Return a frame's height and width, and the pixel aspect that its bitstream states."""
    return frame.height, frame.width, float(stream.codec_context.sample_aspect_ratio or 1)


@contextmanager
def opened_video(path: str) -> Iterator[tuple[Any, Any]]:
    """Open a video, and yield its container and its first video stream that is no cover picture."""
    require_packages("a video", "av")
    import av

    options = {"format_whitelist": _DEMUXERS}
    with (
        Path(path).open("rb") as file,
        av.open(file, "r", container_options=options, metadata_errors="replace") as container,
    ):
        cover = av.stream.Disposition.attached_pic
        streams = [stream for stream in container.streams.video if not stream.disposition & cover]
        if not streams:
            raise InputError("it holds no video. Remove it.")
        yield container, streams[0]


def decoded_frames(packets: Iterable[Any]) -> Iterator[Any]:
    """Yield the frames of `packets` in order, ignoring errors before the first key frame.

    Such packets depend on a key frame that was not recorded.
    """
    import av

    started = False
    for packet in packets:
        started |= packet.is_keyframe
        try:
            yield from packet.decode()
        except av.FFmpegError:
            if started:
                raise


def video_timeline(path: str) -> VideoTimeline:
    """Return the times and format of the frames that decoding a video from start to end gives.

    If each packet holds one frame and states its time, only the first frame has to be decoded.
    """
    with opened_video(path) as (container, stream):
        check_size(3, stream.height, stream.width)
        first = next(decoded_frames(container.demux(stream)), None)
        if first is None:
            raise ValueError("none of its frames can be decoded")
        width = max(1, round(first.width * (stream.sample_aspect_ratio or 1)))
        shape = (1 if first.format.name.startswith("gray") else 3, first.height, width)
        check_size(*shape)
        display = shape, 16 if first.format.components[0].bits > 8 else 8, _orientation(first)
        time_base, form = float(stream.time_base), stored_form(first, stream)
    if (packet_stamps := _stamps_of_packets(path)) is None:
        times, key_frames = _times_by_decoding(path)
        return VideoTimeline(times, *display, key_frames, None, form)
    stamps, keys = (values[values >= first.pts] for values in packet_stamps)
    key_frames = list(map(KeyFrame, np.searchsorted(stamps, keys).tolist(), keys.tolist()))
    return VideoTimeline((stamps - stamps[0]) * time_base, *display, key_frames, stamps, form)


def _orientation(frame: Any) -> int:
    """Convert a frame's display matrix to the nearest of the eight EXIF orientations."""
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
        return 1
    a, b, _, c, d = struct.unpack_from("5i", matrix)  # (x, y) is shown at (ax + cy, bx + dy).
    swapped = abs(b) > abs(a)
    across, down = (c, b) if swapped else (a, d)
    return int(_ORIENTATIONS[int(swapped), int(across < 0), int(down < 0)])


def _stamps_of_packets(path: str) -> tuple[NDArray[np.int64], NDArray[np.int64]] | None:
    """Return the sorted timestamps of all frames and of the key frames, without decoding.

    Return None if the packets' timestamps are missing or unreliable. Raise `ValueError` if part of
    the file is missing.
    """
    stamps, keys, clock, log = [], [], [], PacketLog()
    with opened_video(path) as (container, stream):
        kind = container.format.name
        for packet in container.demux():
            is_frame = packet.stream.index == stream.index and packet.size > 0
            log.add(packet, is_frame=is_frame)
            if is_frame and not packet.is_discard:
                stamps.append(packet.pts)
                clock.append(packet.dts)
                if packet.is_keyframe:
                    keys.append(packet.pts)
        if kind not in _BROADCAST_FORMATS:
            log.check(path, container, stream)
        codec = stream.codec_context
        # FFmpeg guesses some stamps in these containers. An interlaced frame may be two packets.
        guessed = kind == "mpeg" or (kind == "avi" and codec.has_b_frames)
        if guessed or codec.field_order not in _PROGRESSIVE or None in stamps:
            return None
        ordered = np.unique(stamps)
        steps = np.diff(np.array(clock, float)) * float(stream.time_base)
        jumps = kind in _BROADCAST_FORMATS and ((steps < 0) | (steps > _LONGEST_GAP)).any()
    if len(ordered) < len(stamps) or jumps or keys != sorted(keys):
        return None
    return ordered, np.array(keys, np.int64)


def _times_by_decoding(path: str) -> tuple[NDArray[np.float64], list[KeyFrame]]:
    """Decode the whole video, and return each frame's time and the key frames that can be sought.

    Where the video's clock jumps, the times continue from the previous frame.
    """
    times: list[float] = []
    key_frames, offset, duration = [], 0.0, 0.0
    with opened_video(path) as (container, stream):
        kind, time_base = container.format.name, float(stream.time_base)
        longest = _LONGEST_GAP if kind in _BROADCAST_FORMATS else math.inf
        stream.thread_type = "AUTO"
        for frame in decoded_frames(container.demux(stream)):
            # AVI has only decoding times, and these are in the order of display.
            stamp = frame.dts if kind == "avi" else frame.best_effort_timestamp
            time = times[-1] + duration if times else 0.0
            if stamp is not None:
                if not times or not 0 < stamp * time_base + offset - times[-1] <= longest:
                    offset = time - stamp * time_base
                time = stamp * time_base + offset
            if frame.key_frame and frame.pts is not None:
                key_frames.append(KeyFrame(len(times), frame.pts))
            times.append(time)
            duration = frame.duration * time_base or float(1 / (stream.guessed_rate or _USUAL_RATE))
    seekable = (np.diff([key.pts for key in key_frames]) > 0).all()
    return np.array(times), key_frames if seekable else []
