from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image

from scotopic.data.io.formats.decode import ImageFile, clip_frames, decode
from scotopic.errors import InputError

from helpers import write_video

# Frame n is flat, at 10 + 4n.
RAMP = (10 + 4 * np.arange(50, dtype=np.uint8))[:, None, None, None] * np.ones(
    (32, 48, 3), np.uint8
)
CODECS = {
    "mp4": "libx264",
    "mov": "mpeg4",
    "mkv": "libx264",
    "webm": "libvpx-vp9",
    "avi": "mpeg4",
    "mts": "libx264",
    "mpg": "mpeg2video",
    "wmv": "wmv2",
    "mjpeg": "mjpeg",
}


def numbers(path, **sampling):
    frames = clip_frames(ImageFile(str(path)), **sampling)
    return [round((decode(file, None).mean() - 10) / 4) for file in frames]


@pytest.mark.parametrize("suffix", CODECS)
def test_the_frames_at_the_times_are_the_right_ones(suffix, tmp_path):
    path = write_video(tmp_path / f"a.{suffix}", RAMP, CODECS[suffix], rate=25)
    assert numbers(path, every=0.4) == [0, 10, 20, 30, 40]
    assert numbers(path) == [0, 7, 14, 21, 28, 35, 42, 49]
    assert numbers(path, most=3) == [0, 25, 49]


def test_an_avi_whose_frames_are_stored_out_of_order(tmp_path):
    path = write_video(tmp_path / "a.avi", RAMP, "libx264", rate=25)
    assert numbers(path, every=0.4) == [0, 10, 20, 30, 40]


@pytest.mark.parametrize("suffix", ["gif", "webp", "apng"])
def test_an_animation_follows_its_delays(suffix, tmp_path):
    first, *rest = map(Image.fromarray, RAMP[:5])
    path = tmp_path / f"a.{suffix}"
    delays = [500, 100, 1000, 400, 100]
    first.save(path, save_all=True, append_images=rest, duration=delays, lossless=True)
    frames = clip_frames(ImageFile(str(path)), every=0.5)
    assert [file.time for file in frames] == [0, 0.5, 1.6, 2]
    assert numbers(path, every=0.5) == [0, 1, 3, 4]
    first.save(path)
    assert clip_frames(ImageFile(str(path))) == [ImageFile(str(path))]


def test_a_phones_video_is_turned_upright(tmp_path):
    frames = np.zeros((3, 32, 48, 3), np.uint8)
    frames[:, :, :24] = 255
    path = write_video(tmp_path / "a.mp4", frames, rotation=90)  # Anticlockwise: left goes down.
    image = decode(ImageFile(str(path), time=0), None)
    assert image.shape == (3, 48, 32)
    assert image[:, :20].mean() < 10 < 240 < image[:, 28:].mean()


def test_a_deep_grey_video_keeps_its_counts(tmp_path):
    counts = np.arange(32 * 48, dtype=np.uint16).reshape(32, 48)
    with av.open(tmp_path / "a.mkv", "w") as container:
        stream = container.add_stream("ffv1", Fraction(5), width=48, height=32, pix_fmt="gray16le")
        container.mux(
            [*stream.encode(av.VideoFrame.from_ndarray(counts, "gray16le")), *stream.encode()]
        )
    assert (decode(ImageFile(str(tmp_path / "a.mkv"), time=0), None)[0] == counts).all()


@pytest.mark.parametrize("name", ["a.mp4", "streamed.mp4", "a.mkv", "a.avi", "a.gif"])
def test_a_cut_clip_is_named(name, tmp_path):
    path, frames = tmp_path / name, np.random.default_rng(0).integers(0, 255, RAMP.shape, np.uint8)
    if path.suffix == ".gif":
        first, *rest = map(Image.fromarray, frames)
        first.save(path, save_all=True, append_images=rest)
    else:
        write_video(
            path, frames, "mpeg4", options={"movflags": "faststart"} if "stream" in name else {}
        )
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 6 // 10])
    with pytest.raises(InputError, match=f"{name}: it is damaged or cut short"):
        numbers(path)


def test_a_playlist_under_a_videos_name_opens_no_other_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_video(tmp_path / "real.mp4", RAMP)
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile real.mp4\n")
    with pytest.raises(InputError, match="list.mp4"):
        numbers("list.mp4")


def test_a_time_past_the_end_and_a_missing_extra_are_named(tmp_path, monkeypatch):
    path = str(write_video(tmp_path / "a.mp4", RAMP, rate=25))
    with pytest.raises(InputError, match="it ends at 1.96 s, before 3 s"):
        decode(ImageFile(path, time=3), None)
    monkeypatch.setattr("scotopic.errors._installed", lambda name: name != "av")
    with pytest.raises(InputError, match="of the extra video"):
        numbers(write_video(tmp_path / "b.mp4", RAMP))
