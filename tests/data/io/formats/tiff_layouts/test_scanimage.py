"""ScanImage's recordings are read with their true axes, wherever a file begins or ends."""

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st

import scotopic
from scotopic.tasks.restore.windows import planes_in_line

from instrument_files.checks import (
    assert_values,
    copied,
    noise,
    opened,
    opened_in_part,
    stored_planes,
)
from instrument_files.tiffs import write_old_scanimage, write_scanimage

PAGES = noise((48, 6, 7), "i2")
FRAMES, SLICES = "hStackManager.framesPerSlice", "hStackManager.numSlices"
SLOW = {"hStackManager.enable": "true", "hStackManager.stackMode": "'slow'", SLICES: 3}
FAST = SLOW | {"hStackManager.stackMode": "'fast'", FRAMES: 1}
TWO_CHANNELS = {"hChannels.channelSave": "[1;3]"}


@given(st.integers(1, 3), st.integers(1, 4), st.integers(1, 3))
def test_values_equal_the_librarys(tmp_path_factory, slices, frames, channels):
    settings = SLOW | {SLICES: slices, FRAMES: frames}
    settings["hChannels.channelSave"] = ["1", "[1;2]", "[1 2 4]"][channels - 1]
    path = tmp_path_factory.mktemp("scanimage") / "a.tif"
    write_scanimage(path, PAGES[: slices * frames * channels], settings)
    assert_values(opened(path)[0], tifffile.imread(path))


@pytest.mark.parametrize(
    ("settings", "letters", "sizes"),
    [
        ({FRAMES: 100}, "TYX", (48,)),
        ({FRAMES: 10}, "TYX", (48,)),
        ({FRAMES: "Inf"} | TWO_CHANNELS, "TCYX", (24, 2)),
        (SLOW | {"hStackManager.enable": "false", FRAMES: 16}, "TYX", (48,)),
        (SLOW | {FRAMES: 16}, "ZTYX", (3, 16)),
        (SLOW | {FRAMES: 8}, "PZTYX", (2, 3, 8)),
        (SLOW | {FRAMES: 80, "hScan2D.logAverageFactor": 5}, "ZTYX", (3, 16)),
        (SLOW | {FRAMES: 1, "hStackManager.actualNumSlices": 48}, "ZYX", (48,)),
        (FAST | TWO_CHANNELS, "TZCYX", (8, 3, 2)),
        (FAST | {FRAMES: "Inf"}, "TZYX", (16, 3)),
        (FAST | {FRAMES: 2}, "TZQYX", (8, 3, 2)),
        (FAST | {"hStackManager.numFramesPerVolumeWithFlyback": 4}, "TZYX", (12, 4)),
        ({"hFastZ.enable": "true", SLICES: 5, "hFastZ.numDiscardFlybackFrames": 1}, "TZYX", (8, 6)),
    ],
)
def test_the_settings_give_the_axes(tmp_path, settings, letters, sizes):
    stacks = opened(write_scanimage(tmp_path / "a.tif", PAGES, settings))
    for (stack,) in (stacks, opened(copied(stacks, tmp_path / "copy.tif"))):
        assert stack.letters == letters
        assert_values(stack, PAGES.reshape(*sizes, 6, 7))


@pytest.mark.parametrize(
    ("lines", "letters", "sizes"),
    [
        (["state.acq.numberOfChannelsSave=2", "state.acq.numberOfFrames=99"], "TCYX", (24, 2)),
        (["state.acq.numberOfZSlices=4", "state.acq.numberOfFrames=12"], "ZTYX", (4, 12)),
        (["scanimage.SI4.channelsSave = [1;2]", "scanimage.SI4.acqNumFrames = 9"], "TCYX", (24, 2)),
        (["scanimage.SI5.fastZEnable = true", "scanimage.SI5.stackNumSlices = 4"], "TZYX", (12, 4)),
    ],
)
def test_old_versions_keep_their_settings_in_the_description(tmp_path, lines, letters, sizes):
    stacks = opened(write_old_scanimage(tmp_path / "a.tif", PAGES, "\r".join(lines)))
    for (stack,) in (stacks, opened(copied(stacks, tmp_path / "copy.tif"))):
        assert stack.letters == letters
        assert_values(stack, PAGES.reshape(*sizes, 6, 7))


@given(first=st.integers(0, 7), count=st.integers(1, 20))
def test_a_file_may_begin_and_end_inside_a_volume(tmp_path_factory, first, count):
    pages, folder = PAGES[: 2 * count], tmp_path_factory.mktemp("scanimage")
    (stack,) = opened(write_scanimage(folder / "a.tif", pages, FAST | TWO_CHANNELS, first + 1))
    np.testing.assert_array_equal(stored_planes(stack), pages.reshape(count, 2, 6, 7))
    copy = tifffile.imread(copied([stack], folder / "copy.tif"))
    np.testing.assert_array_equal(copy.reshape(pages.shape), pages)
    for plane in range(count) if count > 3 else ():
        line, place = planes_in_line(stack.layout, plane, "T")
        assert (list(line), line[place]) == (list(range(plane % 3, count, 3)), plane)
        volume = [other for other in range(count) if (first + other) // 3 == (first + plane) // 3]
        assert list(planes_in_line(stack.layout, plane, "Z")[0]) == volume


def test_a_recording_that_stopped_inside_a_volume_trains_and_keeps_every_frame(tmp_path):
    pages = np.random.default_rng(0).poisson(30, (41, 32, 32)).astype("i2")
    path = write_scanimage(tmp_path / "a.tif", pages, FAST, first_frame=2)
    options = {"task": "restore", "noisy": True, "epochs": 1, "epoch_patches": 8}
    run = scotopic.train(path, tmp_path / "run", **options)
    (row,) = scotopic.predict(run, path, tmp_path / "out")
    assert tifffile.imread(row.output).shape == pages.shape


def test_the_time_step_of_a_fast_stack_is_that_of_a_volume(tmp_path):
    steps = {"hRoiManager.scanFramePeriod": 0.125, "hStackManager.stackZStepSize": -4}
    (stack,) = opened(write_scanimage(tmp_path / "a.tif", PAGES, FAST | steps))
    assert stack.spacing == {"T": 0.375, "Z": 4}


@pytest.mark.parametrize("count", [48, 46])
def test_given_axes_may_take_all_frames_as_one_series(tmp_path, count):
    path = write_scanimage(tmp_path / "a.tif", PAGES[:count], FAST | TWO_CHANNELS)
    (stack,) = opened(path, "TCYX")
    assert stack.letters == "TCYX"
    assert_values(stack, PAGES[:count].reshape(-1, 2, 6, 7))


def test_a_last_frame_that_lacks_a_channel_is_named(tmp_path):
    (stack,), message = opened_in_part(write_scanimage(tmp_path / "a.tif", PAGES[:7], TWO_CHANNELS))
    assert_values(stack, PAGES[:6].reshape(3, 2, 6, 7))
    assert "1 of its 7 pages" in message


@pytest.mark.parametrize("share", [0.3, 0.55, 0.8])
def test_a_file_that_is_cut_short_is_refused(tmp_path, share):
    old = write_old_scanimage(tmp_path / "old.tif", PAGES, "state.acq.numberOfFrames=48")
    for path in (old, write_scanimage(tmp_path / "new.tif", PAGES, {FRAMES: 48})):
        path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
        with pytest.raises(scotopic.InputError, match="damaged or cut short"):
            opened(path)
