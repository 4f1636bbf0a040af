"""MRC files."""

import struct

import mrcfile
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import scotopic
from scotopic.data.io.formats.stack_files import NewStack, write_stacks
from scotopic.data.io.walk import files_under, is_restorable

from instrument_files.checks import assert_values, copied, noise, opened, opened_in_part

BYTES = noise((5, 18, 20), "u1")


def write_bytes(path, flags=None, limits=(0, -1), order="<"):
    """Write `BYTES` in mode 0, with IMOD's `flags` if any, and the stated minimum and maximum."""
    with mrcfile.new(path, BYTES.astype(f"{order}i2")) as file:
        file.header.mode, (file.header.dmin, file.header.dmax) = 0, limits
        header = bytearray(file.header.tobytes())
    if flags is not None:
        struct.pack_into(f"{order}ii", header, 152, 1146047817, flags)
    path.write_bytes(header + BYTES.tobytes())
    return path


@given(
    planes=st.lists(st.integers(2, 3), max_size=2),
    dtype=st.sampled_from(["i1", "<i2", ">i2", "<u2", ">u2", "<f2", "<f4", ">f4"]),
    extended=st.integers(0, 9),
)
def test_values_equal_the_librarys(tmp_path_factory, planes, dtype, extended):
    path = tmp_path_factory.mktemp("mrc") / "a.mrc"
    with mrcfile.new(path, noise((*planes, 6, 7), dtype)) as file:
        file.set_extended_header(np.zeros(extended, "V1"))
    assert_values(opened(path)[0], mrcfile.read(path))
    copy = copied(opened(path), path.with_stem("copy"))
    np.testing.assert_array_equal(mrcfile.read(copy), mrcfile.read(path), strict=True)


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize(
    ("flags", "limits", "dtype"),
    [
        (0, (0, -1), "u1"),
        (8, (0, 9), "u1"),
        (9, (0, 255), "i1"),
        (None, (0, 255), "u1"),
        (None, (-128, 127), "i1"),
    ],
)
def test_the_header_says_whether_bytes_are_signed(tmp_path, order, flags, limits, dtype):
    path = write_bytes(tmp_path / "a.mrc", flags, limits, order)
    assert_values(opened(path)[0], BYTES.view(dtype))
    copy = copied(opened(path), tmp_path / "copy.mrc")
    assert_values(opened(copy)[0], BYTES.view(dtype))


def test_signed_bytes_are_marked_so_in_a_file_that_had_unsigned_ones(tmp_path):
    (stack,), signed = opened(write_bytes(tmp_path / "a.mrc", 0)), BYTES.view("i1")
    with (tmp_path / "out.mrc").open("wb") as file:
        write_stacks(file, ".mrc", [NewStack(stack, signed.dtype, signed[:, None])])
    assert_values(opened(tmp_path / "out.mrc")[0], signed)


def test_bytes_that_hold_two_pixels_are_refused(tmp_path):
    with pytest.raises(scotopic.InputError, match="not supported .pixels of 4 bits"):
        opened(write_bytes(tmp_path / "a.mrc", 16))


def test_sections_that_the_header_does_not_count_are_named(tmp_path):
    path = write_bytes(tmp_path / "a.mrc", 0)
    path.write_bytes(path.read_bytes() + BYTES[:2].tobytes())
    assert "2 more sections" in opened_in_part(path)[1]


def test_the_header_is_kept_and_gets_new_statistics(restorer, tmp_path):
    volume = BYTES / np.float32(255)
    with mrcfile.new(tmp_path / "a.rec", volume) as file:
        file.voxel_size, file.header.origin = (10, 20, 40), (1, 2, 3)
    (stack,) = opened(tmp_path / "a.rec")
    assert stack.letters == "ZYX"
    assert stack.spacing == pytest.approx({"X": 0.001, "Y": 0.002, "Z": 0.004})
    (row,) = scotopic.predict(restorer, tmp_path / "a.rec", tmp_path / "out", float32=True)
    assert mrcfile.validate(row.output)
    with mrcfile.open(tmp_path / "out/a.rec") as file:
        assert (file.voxel_size.item(), file.header.origin.item()) == ((10, 20, 40), (1, 2, 3))
        np.testing.assert_array_equal(file.data, scotopic.predict(restorer, volume, axes="ZYX"))


def test_a_stack_of_images_is_no_volume_and_other_maps_are_no_images(tmp_path):
    mrcfile.write(tmp_path / "a.st", BYTES)
    (tmp_path / "script.map").write_text("{}")
    (path,) = filter(is_restorable, files_under(tmp_path))
    assert [opened(path, axes)[0].letters for axes in (None, "TYX")] == ["QYX", "TYX"]
