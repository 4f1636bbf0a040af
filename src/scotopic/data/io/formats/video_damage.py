"""Detect from a video's packets whether part of the file is missing. FFmpeg skips such gaps."""

import struct
import uuid
from pathlib import Path
from typing import Any

import numpy as np

_MOST_MISSING = 0.5  # The most seconds by which a video may be shorter than its header states.
_STREAMED = 2**30  # The frame count that FFmpeg gives an AVI file which it writes to a pipe.
_ASF_FILE_PROPERTIES = uuid.UUID("8CABDCA1-A947-11CF-8EE4-00C00C205365").bytes_le
# These demuxers silently skip what they cannot parse. Up to this many bytes between packets are
# ordinary headers and padding.
_MOST_OVERHEAD = {"matroska,webm": 512, "flv": 512, "ogg": 2048, "asf": 8192}
_SHORTEST_HOLE = 3  # Frames.


class PacketLog:
    """A record of the times and file positions of a video's packets, to detect missing data."""

    def __init__(self) -> None:
        self._end = 0.0  # Seconds.
        self._payload = 0  # Bytes.
        self._corrupt_at: float | None = None
        # Each frame's time and size, and the bytes before it that are in no packet.
        self._frames: list[tuple[float, int, int]] = []

    def add(self, packet: Any, *, is_frame: bool) -> None:
        """Record one demuxed packet. `is_frame` says that it holds a frame of the video stream."""
        if (stamp := packet.dts if packet.pts is None else packet.pts) is not None:
            time_base = float(packet.time_base)
            self._end = max(self._end, (stamp + (packet.duration or 0)) * time_base)
            if is_frame and packet.pos is not None:
                self._frames.append((stamp * time_base, packet.size, packet.pos - self._payload))
        if packet.is_corrupt and self._corrupt_at is None:
            self._corrupt_at = self._end
        self._payload += packet.size

    def check(self, path: str, container: Any, stream: Any) -> None:
        """Raise `ValueError` if the packets show that the file is truncated or has a gap."""
        if self._corrupt_at is not None:
            raise ValueError(f"at {self._corrupt_at:.1f} s")
        kind, stated = container.format.name, (container.duration or 0) / 1e6
        times, sizes, unused = np.array(self._frames).reshape(-1, 3).T
        interval = float(np.median(np.diff(np.sort(times)))) if len(times) > 1 else 1.0
        if kind == "asf":
            _check_asf_size(Path(path))
            stated = 0
        elif kind == "avi":  # Without its index, the duration is a guess.
            stated = 0 if stream.frames == _STREAMED else float(stream.frames * stream.time_base)
        # The last packet need not state its duration.
        if self._end < stated - max(min(_MOST_MISSING, stated / 5), 1.5 * interval):
            raise ValueError(f"it ends after {self._end:.1f} of {stated:.1f} s")
        if kind not in _MOST_OVERHEAD or len(times) < 2 or not interval:
            return
        # A recording may pause, but then no bytes lie unused where its frames would have been.
        reached = np.maximum.accumulate(times)
        missing, skipped = np.diff(reached) / interval - 1, np.diff(np.maximum.accumulate(unused))
        skipped[1:] += skipped[:-1].copy()  # A packet may begin before the hole and end after it.
        least = np.maximum(_MOST_OVERHEAD[kind], missing * np.median(sizes) / 2)
        if (holes := (missing >= _SHORTEST_HOLE) & (skipped > least)).any():
            raise ValueError(f"frames are missing after {reached[holes.argmax()] - times[0]:.1f} s")


def _check_asf_size(path: Path) -> None:
    """Raise `ValueError` if a WMV (ASF) file is smaller than its header states.

    The duration that FFmpeg reports does not reveal this.
    """
    with path.open("rb") as file:
        _, _, properties = file.read(2**16).partition(_ASF_FILE_PROPERTIES)
    if len(properties) >= 76:
        stated, flags = struct.unpack_from("<24xQ40xI", properties)
        is_live = flags & 1  # The size of a live recording is not valid.
        if not is_live and (size := path.stat().st_size) < stated:
            raise ValueError(f"it has {size:,} of {stated:,} bytes")
