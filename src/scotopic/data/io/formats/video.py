"""Read a video's frames in order, decoding none twice."""

from bisect import bisect_right
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from itertools import chain, dropwhile
from typing import Any

import numpy as np

from scotopic.data.io.formats.video_timeline import (
    KeyFrame,
    VideoTimeline,
    decoded_frames,
    opened_video,
    stored_form,
)
from scotopic.data.pixels.arrays import Pixels

_PIXEL_FORMATS = {(1, 8): "gray", (1, 16): "gray16le", (3, 8): "rgb24", (3, 16): "rgb48le"}
# Seek only to skip more than this many frames, because seeking discards the frames that the
# decoder's threads are working on.
_WORTH_SEEKING = 16
_SEEK_MARGIN = 1  # Seconds. Some containers seek by decoding time, which is earlier than display.


class VideoDecoder:
    """A reader of frames from an open video.

    It decodes forwards, skips to a later key frame if that saves work, and seeks in order to go
    back.
    """

    def __init__(self, path: str, timeline: VideoTimeline) -> None:
        self._path, self._timeline, self._files = path, timeline, ExitStack()
        self._key_frames = timeline.key_frames
        self._rewind()

    def read(self, index: int) -> Pixels:
        """Decode frame `index`, and return it as [H, W, C] with square pixels.

        A crop that only the container states is not applied, because PyAV does not report it.
        """
        earlier = bisect_right(self._key_frames, index, key=lambda key: key.frame_index)
        key = self._key_frames[earlier - 1] if earlier else None
        start = key.frame_index if key else 0
        must_move = index < self._index or start > self._index + _WORTH_SEEKING
        if must_move and not (key and start and self._seek(key)):
            self._rewind()
        while self._index < index:
            self._advance()
        if self._damaged:
            raise ValueError("some of its frames cannot be decoded")
        channels, height, width = self._timeline.shape
        pixel_format = _PIXEL_FORMATS[channels, self._timeline.bits]
        rows, columns = height, width
        # A frame whose size differs from the first frame's gets black bars, as in a video player.
        if self._form != self._timeline.first_form:
            ratio = self._form[1] * self._form[2] / self._form[0]
            rows, columns = min(height, round(width / ratio)), min(width, round(height * ratio))
        frame = self._reformatter.reformat(self._frame, columns, rows, pixel_format)
        bars = [(spare // 2, spare - spare // 2) for spare in (height - rows, width - columns)]
        pixels: Pixels = np.atleast_3d(frame.to_ndarray())
        return np.pad(pixels, [*bars, (0, 0)]) if np.any(bars) else pixels

    def close(self) -> None:
        """Close the video file."""
        self._files.close()

    def _rewind(self) -> None:
        """Open the video again, so that decoding starts from its first frame."""
        from av.video.reformatter import VideoReformatter

        self.close()
        self._container, self._stream = self._files.enter_context(opened_video(self._path))
        self._stream.thread_type = "AUTO"
        self._frames: Iterator[Any] = decoded_frames(self._container.demux(self._stream))
        self._reformatter = VideoReformatter()
        self._index, self._damaged, self._form = -1, False, self._timeline.first_form

    def _seek(self, key: KeyFrame) -> bool:
        """Seek to the key frame `key`, and return whether that succeeded.

        After one failure, this decoder does not try to seek again.
        """
        import av

        def is_before(packet: Any) -> bool:
            return not packet.is_keyframe or packet.pts is None or packet.pts < key.pts

        with suppress(av.FFmpegError):
            target = key.pts - round(_SEEK_MARGIN / self._stream.time_base)
            self._container.seek(max(target, self._key_frames[0].pts), stream=self._stream)
            frames = decoded_frames(dropwhile(is_before, self._container.demux(self._stream)))
            # Frames that are shown before their key frame also need the one before it.
            first = next((frame for frame in frames if frame.key_frame), None)
            if first is not None and first.pts == key.pts:
                self._frames, self._index = chain([first], frames), key.frame_index - 1
                return True
        self._key_frames = []
        return False

    def _advance(self) -> None:
        """Decode the next frame, and update the current index and the damage flag."""
        if (frame := next(self._frames, None)) is None:
            raise ValueError(f"it ends after {self._timeline.times[max(0, self._index)]:.1f} s")
        self._frame, stamps = frame, self._timeline.stamps
        # The size and pixel aspect only change at a key frame, although the decoder reports the
        # change earlier.
        if frame.key_frame:
            self._form = stored_form(frame, self._stream)
        if stamps is None or frame.pts is None:
            self._index += 1
        else:
            self._index = int(np.searchsorted(stamps, frame.pts))
        # Later frames are predicted from a damaged one, up to the next key frame.
        self._damaged = frame.is_corrupt or (self._damaged and not frame.key_frame)
