"""OME-TIFF images that span several files."""

import shutil

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st

import scotopic

from instrument_files.checks import assert_kept, assert_values, noise, opened, opened_in_part
from instrument_files.tiffs import ome_root, ome_xml

VALUES = noise((4, 3, 2, 6, 7))  # [T, Z, C, Y, X]
PLAIN = {"metadata": None, "photometric": "minisblack"}


def write_files(folder, axis, described_in=None, *, with_uuids=True, **options):
    """Write a file for each step along `axis`. Files refer to the one that is `described_in`."""
    places, pages = {}, {}
    for place in np.ndindex(VALUES.shape[:3]):
        name = f"{place[axis]}.ome.tif"
        places[place] = name, len(pages.setdefault(name, []))
        pages[name].append(VALUES[place])
    images = [("cells", VALUES.shape, places)]
    if described_in and described_in not in pages:
        (folder / described_in).write_text(ome_xml(images))
    for name, planes in pages.items():
        description = ome_xml(images, name if with_uuids else None)
        if described_in not in (None, name):
            description = ome_root(f'<BinaryOnly MetadataFile="{described_in}"/>', name)
        tifffile.imwrite(
            folder / name, np.stack(planes), description=description, **PLAIN, **options
        )
    return [folder / name for name in pages]


@given(st.integers(0, 2), st.booleans(), st.sampled_from([None, "zlib"]), st.sampled_from("<>"))
def test_values_equal_the_librarys(tmp_path_factory, axis, with_uuids, compression, byteorder):
    options = {"with_uuids": with_uuids, "compression": compression, "byteorder": byteorder}
    paths = write_files(tmp_path_factory.mktemp("ome"), axis, **options)
    expected = tifffile.imread(paths[0])
    for step, path in enumerate(paths):
        assert_values(opened(path)[0], expected.take(step, axis))


@pytest.mark.parametrize("described_in", [None, "0.ome.tif", "cells.companion.ome"])
def test_a_file_for_each_channel_keeps_that_channels_description(tmp_path, described_in):
    _, second = write_files(tmp_path, 2, described_in)
    (stack,) = assert_kept(second.rename(tmp_path / "renamed.tif"), [("TZYX", VALUES[:, :, 1])])
    assert stack.ome["Channel"] == [{"Name": "dye 1"}]
    assert stack.spacing == pytest.approx({"T": 0.4, "Z": 1.5, "Y": 0.25, "X": 0.25})


def test_a_file_that_cannot_be_found_in_its_description_gives_its_own_pages(tmp_path):
    _, second = write_files(tmp_path, 2, with_uuids=False)
    (stack,) = opened(shutil.copy(second, tmp_path / "other.tif"))
    assert_values(stack, VALUES[:, :, 1].reshape(12, 6, 7))


def test_pages_that_are_missing_or_undescribed_are_named(tmp_path):
    _, second = write_files(tmp_path, 2)
    description = tifffile.tiffcomment(second)
    tifffile.imwrite(second, noise((14, 6, 7)), description=description, **PLAIN)
    assert "2 of its 14 pages" in opened_in_part(second)[1]
    tifffile.imwrite(second, noise((10, 6, 7)), description=description, **PLAIN)
    with pytest.raises(scotopic.InputError, match="declares page 11 of 10"):
        opened(second)
