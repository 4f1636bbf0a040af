"""Videos give the frames and times of one sequential pass, as a player shows them."""

from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image

import scotopic
from scotopic.data.io.formats import video, video_timeline
from scotopic.data.io.formats.clips import ClipReader
from scotopic.data.io.formats.decode import ImageFile, clip_frames, decode
from scotopic.data.io.walk import is_image
from scotopic.errors import InputError

KINDS = [
    *(f"{suffix} libx264" for suffix in ("mp4", "mkv", "avi", "ts", "flv", "h264", "mpg")),
    *("webm libvpx-vp9", "webm libvpx", "mov mpeg4", "avi mpeg4"),
    *("mpg mpeg2video", "mpg mpeg1video", "ts mpeg2video", "wmv wmv2", "flv flv", "avi mjpeg"),
]
RATE, HEIGHT, WIDTH = 25, 32, 48


def write_clip(path, codec, count=60, gop=12, aspect=1, display=None, first=0, rate=RATE):
    """Write a video in which each frame has its own grey level and a bright top left corner."""
    options = {"g": str(gop), "qmin": "1", "qmax": "2", "crf": "2", "sc_threshold": "0"}
    options |= {"bf": "2"} if codec in ("mpeg4", "mpeg2video", "libx264") else {}
    with av.open(path, "w") as container:
        stream = container.add_stream(codec, rate, options, width=WIDTH, height=HEIGHT)
        stream.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        stream.codec_context.sample_aspect_ratio = Fraction(aspect)
        if display:
            stream.set_display_rotation(*display)
        for number in range(first, first + count):
            pixels = np.full((HEIGHT, WIDTH, 3), 10 + 3 * number % 200, np.uint8)
            pixels[:8, :16] = 255
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        container.mux(stream.encode())
    return path


def played(path):
    with av.open(path) as container:
        return [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]


def assert_read_as_played(path, seed=0):
    """Check that each frame, read in order and then at random, equals PyAV's sequential result."""
    expected, reader = played(path), ClipReader()
    files = clip_frames(ImageFile(str(path)), every=0.001)
    assert [file.time for file in files] == pytest.approx(np.arange(len(expected)) / RATE)
    for index in [*range(len(files)), *np.random.default_rng(seed).permutation(len(files))]:
        actual = decode(files[index], None, None, reader)
        np.testing.assert_array_equal(actual.transpose(1, 2, 0), expected[index])


@pytest.mark.parametrize(("seed", "kind"), list(enumerate(KINDS)))
def test_any_container_codec_and_key_frame_spacing(seed, kind, tmp_path):
    suffix, codec = kind.split()
    rng = np.random.default_rng(seed)
    for gop in (int(rng.integers(3, 9)), int(rng.integers(17, 30)), 250):
        path = write_clip(tmp_path / f"{gop}.{suffix}", codec, int(rng.integers(40, 70)), gop)
        assert_read_as_played(path, seed)


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("turns", range(4))
def test_pixel_aspect_and_all_eight_orientations(turns, mirrored, tmp_path):
    rng = np.random.default_rng([turns, mirrored])
    for suffix in ("mp4", "mov", "mkv"):
        aspect = Fraction(rng.choice(["1", "2", "4/3", "2/3"]))
        display = (90 * turns, mirrored)
        path = write_clip(tmp_path / f"a.{suffix}", "libx264", 2, aspect=aspect, display=display)
        square = Image.fromarray(played(path)[0]).resize((int(WIDTH * aspect), HEIGHT))
        expected = np.rot90(np.asarray(square, float), turns)[:, :: -1 if mirrored else 1]
        actual = decode(ImageFile(str(path), time=0), None).transpose(1, 2, 0)
        assert actual.shape == expected.shape
        assert np.abs(actual - expected).mean() < 2


@pytest.mark.parametrize("kind", ["mkv libx264", "ts libx264", "ts mpeg2video", "mp4 libx264"])
def test_a_recording_that_starts_between_key_frames(kind, tmp_path):
    suffix, codec = kind.split()
    source = write_clip(tmp_path / f"whole.{suffix}", codec, gop=20)
    with av.open(source) as whole, av.open(path := tmp_path / f"cut.{suffix}", "w") as cut:
        stream = cut.add_stream_from_template(whole.streams.video[0])
        for packet in [packet for packet in whole.demux() if packet.size][4:]:
            packet.stream = stream
            cut.mux(packet)
    assert len(played(path)) < 56
    assert_read_as_played(path)


@pytest.mark.parametrize("kind", ["mts libx264", "mpg mpeg2video"])
def test_joined_files_play_one_after_the_other(kind, tmp_path):
    suffix, codec = kind.split()
    parts = (write_clip(tmp_path / f"{n}.{suffix}", codec, 31, first=n) for n in (0, 31))
    (path := tmp_path / f"joined.{suffix}").write_bytes(b"".join(p.read_bytes() for p in parts))
    assert len(played(path)) == 62
    assert_read_as_played(path)


@pytest.mark.parametrize("kind", ["wmv wmv2", "flv flv", "mkv libx264"])
def test_a_slow_clip_is_whole_until_it_is_cut(kind, tmp_path):
    suffix, codec = kind.split()
    path = write_clip(tmp_path / f"a.{suffix}", codec, 200, rate=1)
    assert [file.time for file in clip_frames(ImageFile(str(path)))] == list(range(200))
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 7 // 10])
    with pytest.raises(InputError, match="damaged or cut short"):
        decode(ImageFile(str(path), time=0), None)


def test_a_transport_stream_is_told_from_typescript(tmp_path):
    (tmp_path / "app.ts").write_text("Gate.open();")
    assert not is_image(str(tmp_path / "app.ts"))
    assert is_image(str(write_clip(tmp_path / "gate.ts", "libx264", 2)))


def test_predict_decodes_each_frame_once(calibrated, tmp_path, monkeypatch):
    path, stamps = write_clip(tmp_path / "a.mp4", "libx264", 600, gop=250, aspect=2), []

    def counted(packets):
        for frame in video_timeline.decoded_frames(packets):
            stamps.append(frame.pts)
            yield frame

    monkeypatch.setattr(video, "decoded_frames", counted)
    assert len(scotopic.predict(calibrated, path, every=0.04)) == 601
    assert len(stamps) == len(set(stamps)) == 600


def write_noise(path, codec, stamps):
    rng = np.random.default_rng(0)
    with av.open(path, "w") as container:
        stream = container.add_stream(codec, RATE, {"g": "10"}, width=96, height=96)
        for stamp in stamps:
            frame = av.VideoFrame.from_ndarray(rng.integers(0, 256, (96, 96, 3), np.uint8), "rgb24")
            frame.pts, frame.time_base = stamp, Fraction(1, RATE)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


@pytest.mark.parametrize("kind", ["mkv libx264", "wmv wmv2", "flv flv", "ogv libvpx"])
def test_a_hole_is_damage_and_a_pause_is_not(kind, tmp_path):
    suffix, codec = kind.split()
    paused = write_noise(tmp_path / f"a.{suffix}", codec, [*range(25), *range(100, 125)])
    with av.open(paused) as container:
        expected = [frame.time for frame in container.decode(video=0)]
    assert (len(expected), max(np.diff(expected))) == (50, pytest.approx(3.04))
    actual = [file.time for file in clip_frames(ImageFile(str(paused)), every=0.001)]
    assert actual == pytest.approx(expected)
    content = bytearray(
        write_noise(path := tmp_path / f"b.{suffix}", codec, range(100)).read_bytes()
    )
    fifth = len(content) // 5
    content[2 * fifth : 3 * fifth] = bytes(fifth)
    path.write_bytes(content)
    with pytest.raises(InputError, match="damaged"):
        decode(ImageFile(str(path), time=0), None)


def test_joined_files_whose_clocks_overlap(tmp_path):
    first = write_noise(tmp_path / "a.ts", "mpeg2video", range(0, 20, 2)).read_bytes()
    second = write_noise(tmp_path / "b.ts", "mpeg2video", range(9, 29, 2)).read_bytes()
    (path := tmp_path / "joined.ts").write_bytes(first + second)
    times = [file.time for file in clip_frames(ImageFile(str(path)), every=0.001)]
    assert len(times) == 20
    assert min(np.diff(times)) > 0.039
    assert times[-1] > 1.45


def test_a_part_in_other_proportions_gets_bars(tmp_path):
    parts = (write_clip(tmp_path / f"{n}.ts", "libx264", 25, aspect=n) for n in (1, 2))
    (path := tmp_path / "joined.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    before, after = (decode(ImageFile(str(path), time=time), None)[0] for time in (0.9, 1.5))
    assert (before > 0).all(1).tolist() == [True] * 32
    assert (after > 0).all(1).tolist() == [False] * 8 + [True] * 16 + [False] * 8


def test_only_a_live_photos_video_is_a_sidecar(tmp_path):
    for name in ("a.mp4", "a.jpg", "b.mov", "b.gif", "c.MOV", "c.HEIC"):
        (tmp_path / name).touch()
    actual = [is_image(str(tmp_path / name)) for name in ("a.mp4", "b.mov", "c.MOV")]
    assert actual == [True, True, False]
