"""Microscopes' files are read as their libraries read them, and written with their meaning."""

import struct
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import czifile
import liffile
import mrcfile
import nd2
import numpy as np
import pytest
import tifffile
import zarr

import scotopic
from scotopic.data.io.formats.decode import ImageFile
from scotopic.data.io.formats.stack_files import NewStack, write_stacks
from scotopic.data.io.formats.stacks import open_stacks
from scotopic.data.io.walk import files_under, is_image

VALUES = np.random.default_rng(0).integers(0, 256, (2, 5, 3, 18, 20), dtype=np.uint8)
REAL = Path(__file__).parents[5] / "shared/data/formats/instruments"
RED, GREEN = -16776961, 16711935  # As OME holds them.


def opened(path, axes=None):
    return open_stacks(ImageFile(str(path)), axes)


def assert_kept(path, out, expected):
    """`expected` are each image's axes and pixels. Gives the stacks of the copy."""
    stacks = opened(path)
    with out.open("wb") as file:
        copies = [NewStack(one, expected[0][1].dtype, one.planes()) for one in stacks]
        write_stacks(file, ".tif", copies)
    with tifffile.TiffFile(out) as file:
        for series, (axes, pixels) in zip(file.series, expected, strict=True):
            assert (series.kind, series.axes) == ("ome", axes)
            np.testing.assert_array_equal(series.asarray(), pixels, strict=True)
    assert [one.spacing for one in opened(out)] == [one.spacing for one in stacks]
    return opened(out)


def write_zarr(path, version, inner=None):
    root = zarr.open_group(path, mode="w", zarr_format=2 if version == "0.4" else 3)
    group = root.create_group(inner) if inner else root
    group.create_array("0", data=VALUES.swapaxes(1, 2), chunks=(1, 1, 2, 8, 8))
    axes = [{"name": "t", "type": "time", "unit": "millisecond"}, {"name": "c", "type": "channel"}]
    axes += [{"name": name, "type": "space", "unit": "nanometer"} for name in "zyx"]
    scale = [{"type": "scale", "scale": [500, 1, 2000, 250, 250]}]
    pyramid = {"axes": axes, "datasets": [{"path": "0", "coordinateTransformations": scale}]}
    channels = [{"label": name, "color": "FF0000"} for name in "abc"]
    described = {"multiscales": [pyramid], "omero": {"channels": channels}}
    group.attrs.update(described if version == "0.4" else {"ome": described | {"version": version}})


@pytest.mark.parametrize(("version", "inner"), [("0.4", None), ("0.5", None), ("0.5", "A/1/0")])
def test_ome_zarr(tmp_path, version, inner):
    write_zarr(path := tmp_path / "a.ome.zarr", version, inner)
    assert [one for one in files_under(tmp_path) if is_image(one)] == [str(path)]
    (stack,) = assert_kept(path, tmp_path / "out.tif", [("TCZYX", VALUES.swapaxes(1, 2))])
    assert stack.spacing == {"T": 0.5, "Z": 2, "Y": 0.25, "X": 0.25}
    assert stack.ome["Channel"][1] == {"Name": "b", "Color": str(RED)}


def test_a_zarr_folder_is_restored_as_one_file(restorer, tmp_path):
    write_zarr(tmp_path / "a.ome.zarr", "0.5")
    (row,) = scotopic.predict(restorer, tmp_path / "a.ome.zarr", tmp_path / "out", float32=True)
    assert row.output == tmp_path / "out/a.ome.tif"
    expected = scotopic.predict(restorer, VALUES, axes="TZCYX").swapaxes(1, 2)
    np.testing.assert_array_equal(tifffile.imread(row.output), expected)


def test_mrc_keeps_its_header_and_gets_new_statistics(restorer, tmp_path):
    volume = VALUES[0, :, 0] / np.float32(255)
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


def test_a_stack_of_mrc_images_is_no_volume_and_other_maps_are_no_images(tmp_path):
    mrcfile.write(tmp_path / "a.st", VALUES[0, :, 0])
    (tmp_path / "script.map").write_text("{}")
    (path,) = filter(is_image, files_under(tmp_path))
    assert [opened(path, axes)[0].letters for axes in (None, "TYX")] == ["QYX", "TYX"]


def write_lif(path, pixels):
    """With the axes mosaic, wavelength, C, Y and X."""
    steps = dict(zip((10, 5, 0, 2, 1), zip(pixels.shape, pixels.strides, strict=True), strict=True))
    channels = "".join(
        f'<ChannelDescription DataType="0" ChannelTag="0" Resolution="8" Min="0" Max="255" Unit="" '
        f'NameOfMeasuredQuantity="" LUTName="{name}" IsLUTInverted="0" BitInc="0" '
        f'BytesInc="{n * steps[0][1]}"/>'
        for n, name in enumerate(("Red", "Green", "Glow"))
    )
    axes = "".join(
        f'<DimensionDescription DimID="{kind}" NumberOfElements="{size}" Origin="0" Unit="m" '
        f'Length="{(size - 1) * 2e-6}" BitInc="0" BytesInc="{stride}"/>'
        for kind, (size, stride) in steps.items()
        if kind
    )
    text = (
        '<LMSDataContainerHeader Version="2"><Element Name="a"><Children><Element Name="cells">'
        f"<Data><Image><ImageDescription><Channels>{channels}</Channels><Dimensions>{axes}"
        f'</Dimensions></ImageDescription></Image></Data><Memory Size="{pixels.size}" '
        'MemoryBlockID="B"/></Element></Children></Element></LMSDataContainerHeader>'
    )
    header = struct.pack("<IIBI", 0x70, 2 * len(text) + 5, 0x2A, len(text))
    block = struct.pack("<IIBQBI", 0x70, 16, 0x2A, pixels.size, 0x2A, 1) + b"B\0"
    path.write_bytes(header + text.encode("utf-16-le") + block + pixels.tobytes())


def test_lif_tiles_become_images_and_wavelengths_stay_an_axis(tmp_path):
    write_lif(tmp_path / "a.lif", VALUES)
    expected = [("ECYX", tile) for tile in VALUES]
    _, second = assert_kept(tmp_path / "a.lif", tmp_path / "out.tif", expected)
    assert (second.letters, second.ome["Name"]) == ("PCYX", "cells 2")
    assert second.spacing == pytest.approx({"Y": 2, "X": 2})
    assert [one.get("Color") for one in second.ome["Channel"]] == [str(RED), str(GREEN), None]


class FakeND2(nullcontext):
    is_legacy, shape, dtype = False, VALUES.shape, VALUES.dtype
    experiment = (SimpleNamespace(type="TimeLoop", parameters=SimpleNamespace(periodMs=250)),)

    def __init__(self, _):
        super().__init__(self)
        self.sizes = dict(zip("TPCYX", self.shape, strict=True))
        volume = SimpleNamespace(axesCalibration=(0.5, 0.5, 1), axesCalibrated=(True, True, False))
        channels = [
            nd2.structures.ChannelMeta(name, 0, nd2.structures.Color(0, 255, 0), 510)
            for name in "abc"
        ]
        described = [SimpleNamespace(channel=one, volume=volume) for one in channels]
        self.metadata = SimpleNamespace(channels=described)

    def read_frame(self, number):
        return VALUES.reshape(10, 3, 18, 20)[number]


def test_nd2_positions_become_images(tmp_path, monkeypatch):
    monkeypatch.setattr(nd2, "ND2File", FakeND2)
    (tmp_path / "a.nd2").touch()
    expected = [("TCYX", VALUES[:, position]) for position in range(5)]
    stack, *_ = assert_kept(tmp_path / "a.nd2", tmp_path / "out.tif", expected)
    assert stack.spacing == {"T": 0.25, "Y": 0.5, "X": 0.5}
    assert stack.ome["Channel"][2] == {
        "Name": "c",
        "Color": str(GREEN),
        "EmissionWavelength": "510",
    }


def czi_tile(start, pixels, shrunk=1):
    data = pixels[None, None, ..., None]
    shape = (1, 1, *np.multiply(pixels.shape, shrunk), 1)
    described = {"axes": "SZYX0", "start": (*start, 0), "shape": shape, "stored_shape": data.shape}
    segment = SimpleNamespace(data=lambda: data)
    return SimpleNamespace(**described, compression=0, data_segment=lambda: segment)


def test_czi_scenes_are_laid_together_from_their_tiles(tmp_path, monkeypatch):
    wide, small = VALUES[0, :, 0], VALUES[1, 0, 0, :7]
    tiles = [
        czi_tile((0, z, 900, left - 50), wide[z, :, left : left + 10])
        for z in range(5)
        for left in (0, 10)
    ]
    tiles += [czi_tile((0, 0, 900, -50), wide[1, ::2, ::2], 2), czi_tile((1, 0, 0, 0), small)]
    text = (
        '<D><Metadata><Scaling><Items><Distance Id="Z"><Value>2e-6</Value></Distance></Items>'
        '</Scaling><DisplaySetting><Channels><Channel Id="0" Name="a"><Color>#FFFF0000</Color>'
        "</Channel></Channels></DisplaySetting></Metadata></D>"
    )
    file = SimpleNamespace(
        axes="SZYX0", dtype=VALUES.dtype, filtered_subblock_directory=tiles, metadata=lambda: text
    )
    monkeypatch.setattr(czifile, "CziFile", lambda _: nullcontext(file))
    (tmp_path / "a.czi").touch()
    first, _ = assert_kept(tmp_path / "a.czi", tmp_path / "out.tif", [("ZYX", wide), ("YX", small)])
    assert (first.spacing, first.ome["Channel"]) == ({"Z": 2}, [{"Name": "a", "Color": str(RED)}])


@pytest.mark.parametrize("name", ["a.nd2", "a.czi", "a.lif", "a.mrc", "a.zarr"])
def test_a_damaged_file_is_named(tmp_path, name):
    (tmp_path / name).write_bytes(b"\xff" * 2000)
    with pytest.raises(scotopic.InputError, match=f"^Cannot read .*{name}: .{{9,300}}$"):
        opened(tmp_path / name)


def test_files_that_are_cut_short_are_refused(tmp_path):
    write_lif(tmp_path / "a.lif", VALUES)
    mrcfile.write(tmp_path / "a.mrc", VALUES[0, :, 0])
    for path in tmp_path.iterdir():
        path.write_bytes(path.read_bytes()[:-99])
        with pytest.raises(scotopic.InputError, match="damaged or cut short"):
            [list(stack.planes()) for stack in opened(path)]


@pytest.mark.parametrize("limit", ["SCOTOPIC_MAX_PIXELS", "SCOTOPIC_MAX_ARCHIVE_BYTES"])
def test_size_limits_apply(tmp_path, monkeypatch, limit):
    write_lif(tmp_path / "a.lif", VALUES)
    monkeypatch.setenv(limit, "100")
    with pytest.raises(scotopic.InputError, match=limit):
        opened(tmp_path / "a.lif")


def test_a_missing_library_is_named_with_its_remedy(tmp_path, monkeypatch):
    monkeypatch.setattr("scotopic.errors.find_spec", lambda _: None)
    (tmp_path / "a.nd2").touch()
    with pytest.raises(scotopic.InputError, match="extra microscopy. Run: pip install nd2"):
        opened(tmp_path / "a.nd2")


@pytest.mark.skipif(not REAL.exists(), reason="needs real files")
def test_real_files(tmp_path):
    out = tmp_path / "out.tif"
    for name, axes in (("example-zstack.nd2", "ZYX"), ("example-multichannel.nd2", "CYX")):
        (stack,) = assert_kept(REAL / name, out, [(axes, nd2.imread(REAL / name))])
    assert [one["Name"] for one in stack.ome["Channel"]] == ["Mono", "DAPI", "FITC BP", "TRITC BP"]
    path = REAL / "s_1_t_1_c_1_z_1.czi"
    (stack,) = assert_kept(path, out, [("YX", czifile.imread(path).squeeze())])
    assert stack.spacing["X"] == pytest.approx(1.08333, 1e-4)
    path = REAL / "LeicaLASX_wavelength-sweep_example.lif"
    images = [liffile.imread(path, number) for number in range(3)]
    *_, stack = assert_kept(path, out, [*zip(("EYX", "EYX", "TEZYX"), images, strict=True)])
    assert (stack.spacing["T"], stack.spacing["Z"]) == pytest.approx((80.91, 0.5002), 1e-4)
    path = REAL / "EMD-3197.map"
    np.testing.assert_array_equal(scotopic.read_image(path)[:, 0], mrcfile.read(path))
