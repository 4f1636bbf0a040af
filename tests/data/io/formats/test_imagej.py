"""A restored stack opens in Fiji as its source did."""

import numpy as np
import pytest
import tifffile

from scotopic.data.io.formats.decode import ImageFile
from scotopic.data.io.formats.stack_files import NewStack, write_stacks
from scotopic.data.io.formats.stacks import open_stack

VALUES = np.random.default_rng(0).integers(0, 4096, (4, 2, 6, 7), dtype=np.uint16)
CYAN, MAGENTA = (np.outer(rgb, np.arange(256)).astype("u1") for rgb in ((0, 1, 1), (1, 0, 1)))
SHOWN = {"unit": r"\u00B5m", "spacing": 0.3, "xorigin": 4.5, "min": 165.0, "max": 2832.0}
SHOWN |= {"Ranges": (165.0, 2832.0, 3.0, 99.0), "Info": "Cells, 1 µm", "Overlays": b"Iout"}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.tif"


def written_again(path, change=lambda values: values, same_units=True):
    stack, out = open_stack(ImageFile(str(path)), None), path.with_name("out.tif")
    planes = list(map(change, stack.planes()))
    with out.open("wb") as file:
        write_stacks(file, ".tif", [NewStack(stack, planes[0].dtype, planes, same_units)])
    return tifffile.TiffFile(out)


def write_hyperstack(path):
    metadata = SHOWN | {"axes": "ZCYX", "mode": "composite", "LUTs": [CYAN, MAGENTA]}
    metadata["Labels"] = ["DAPI", "α-tubulin"] * 4
    tifffile.imwrite(path, VALUES, imagej=True, byteorder=">", metadata=metadata)


def test_a_hyperstack_keeps_its_units_colours_ranges_and_names(path):
    write_hyperstack(path)
    with written_again(path) as file, tifffile.TiffFile(path) as source:
        np.testing.assert_equal(file.imagej_metadata, source.imagej_metadata)
        assert file.series[0].axes == "ZCYX"
        np.testing.assert_array_equal(file.asarray(), VALUES)


@pytest.mark.parametrize("dtype", ["uint16", "float32"])
def test_a_composite_stored_as_48_bit_colour_stays_a_composite(path, dtype):
    description = "ImageJ=1.53c\nchannels=3\nmode=composite\nunit=\\u00B5m\nmin=165.0\nmax=2832.0"
    planes, ranges = VALUES[:3, 0], (165.0, 2832.0) * 3
    tifffile.imwrite(
        path,
        planes.transpose(1, 2, 0),
        description=description,
        metadata=None,
        resolution=(19.42, 19.42),
        resolutionunit="NONE",
        extratags=tifffile.imagej_metadata_tag({"Labels": "Red", "Ranges": ranges}, "<"),
    )
    with written_again(path, lambda values: values.astype(dtype)) as file:
        expected = {"channels": 3, "hyperstack": True, "mode": "composite", "unit": r"\u00B5m"}
        expected |= {"Ranges": ranges, "Labels": ["Red", "Green", "Blue"]}
        assert {name: file.imagej_metadata[name] for name in expected} == expected
        assert file.pages.first.resolution == pytest.approx((19.42, 19.42))
        assert file.series[0].axes == "CYX"
        np.testing.assert_array_equal(file.asarray(), planes.astype(dtype), strict=True)


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float32"])
def test_one_channel_keeps_its_tint(path, dtype):
    tint = CYAN * np.uint16(256)
    tifffile.imwrite(path, VALUES[:, 0].astype("u1"), imagej=True, colormap=tint)
    with written_again(path, lambda values: values.astype(dtype)) as file:
        np.testing.assert_array_equal(file.pages.first.colormap, tint)


def test_display_ranges_are_left_out_when_the_values_change_their_units(path):
    write_hyperstack(path)
    with written_again(path, lambda values: (values // 16).astype("u1"), same_units=False) as file:
        assert not {"min", "max", "Ranges"} & {*file.imagej_metadata}
        np.testing.assert_array_equal(file.imagej_metadata["LUTs"], [CYAN, MAGENTA])


def test_ome_channels_keep_their_names_colours_and_wavelengths(path):
    channels = [{"Name": "DAPI & <b>", "Color": 65535, "EmissionWavelength": 461.0}, {"Color": -1}]
    metadata = {"axes": "ZCYX", "Name": "Well 3", "Channel": channels}
    metadata |= {"PhysicalSizeX": 0.11, "PhysicalSizeXUnit": "µm"}
    tifffile.imwrite(path, VALUES, ome=True, photometric="minisblack", metadata=metadata)
    with written_again(path) as file, tifffile.TiffFile(path) as source:
        actual, wanted = (tifffile.xml2dict(tiff.ome_metadata)["OME"] for tiff in (file, source))
    assert actual["Image"] == wanted["Image"]
