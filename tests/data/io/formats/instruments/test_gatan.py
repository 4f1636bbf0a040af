"""Gatan's DM3 and DM4 files."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from ncempy.io.dm import dmReader

from instrument_files.checks import assert_kept, assert_values, noise, opened, opened_in_part
from instrument_files.gatan import COLOUR, COMPLEX, TYPES, image, write_dm


@given(
    planes=st.lists(st.integers(2, 4), max_size=2),
    dtype=st.sampled_from(sorted(TYPES)),
    name=st.sampled_from(["a.dm3", "a.dm4"]),
)
def test_values_equal_the_librarys(tmp_path_factory, planes, dtype, name):
    values = noise((*planes, 6, 7), dtype)
    path = write_dm(tmp_path_factory.mktemp("dm") / name, image(values, ("nm", "nm", "nm", "s")))
    assert_values(opened(path)[0], dmReader(path, on_memory=False)["data"])


@pytest.mark.parametrize(
    ("unit", "axes"), [("s", "TYX"), ("µm", "ZYX"), ("eV", "EYX"), ("", "QYX")]
)
def test_units_name_the_planes_and_give_the_spacing(tmp_path, unit, axes):
    values = noise((4, 6, 7))
    path = write_dm(tmp_path / "a.dm4", image(values, ("nm", "nm", unit)))
    (stack,) = assert_kept(path, [(axes, values)])
    planes = {axes[0]: 2} if axes[0] in "TZ" else {}
    assert stack.spacing == pytest.approx({"Y": 0.002, "X": 0.002} | planes)


def test_each_row_of_a_scan_of_diffraction_patterns_is_an_image(tmp_path):
    values = noise((2, 3, 6, 7))
    path = write_dm(tmp_path / "a.dm4", image(values, ("1/nm", "1/nm", "nm", "nm")))
    assert_kept(path, [("ZYX", row) for row in values])


def test_colour_is_stored_with_blue_first(tmp_path):
    stored = noise((6, 7, 4), "u1")
    path = write_dm(tmp_path / "a.dm3", image(stored.view("i4")[..., 0], kind=COLOUR))
    assert_kept(path, [("YXS", stored[..., [2, 1, 0]])])


def test_every_image_is_read_or_named(tmp_path):
    values = noise((2, 6, 7), "f8")
    others = image(values[0], kind=COMPLEX), image(values[0, 0])
    stacks, message = opened_in_part(write_dm(tmp_path / "a.dm3", *map(image, values), *others))
    np.testing.assert_allclose([next(stack.planes())[0] for stack in stacks], values, 1e-6)
    assert "complex" in message
    assert "no rows and columns" in message
