"""A stack's axes, its spacing and its planes."""

import numpy as np
import pytest
import tifffile

import scotopic
from scotopic.data.io.formats import frames
from scotopic.data.io.formats.decode import ImageFile, probe
from scotopic.data.io.formats.stack_files import NewStack, write_stacks
from scotopic.data.io.formats.stacks import open_stack, open_stacks

VALUES = np.random.default_rng(0).integers(0, 4096, (2, 5, 3, 18, 20), dtype=np.uint16)  # TZCYX
PLANES = VALUES.reshape(10, 3, 18, 20)
GREY = {"photometric": "minisblack"}


def opened(path, axes=None):
    return open_stack(ImageFile(str(path)), axes)


def written_again(path, axes=None):
    stacks, out = open_stacks(ImageFile(str(path)), axes), path.with_stem("out")
    with out.open("wb") as file:
        write_stacks(file, out.suffix, [NewStack(s, VALUES.dtype, s.planes()) for s in stacks])
    return out


@pytest.mark.parametrize("order", ["TZCYX", "CTZYX", "TCZYX", "TZYXC"])
@pytest.mark.parametrize(
    "options", [{}, {"compression": "zlib"}, {"byteorder": ">"}, {"tile": (16, 16)}], ids=str
)
def test_planes_are_read_in_any_order_and_written_in_the_files(tmp_path, order, options):
    stored = VALUES.transpose(["TZCYX".index(letter) for letter in order])
    tifffile.imwrite(tmp_path / "a.tif", stored, metadata={"axes": order}, **GREY, **options)
    stack = opened(tmp_path / "a.tif")
    assert (stack.letters, stack.leading) == (order, (("T", 2), ("Z", 5)))
    with stack.reader() as read:
        for index in (7, 0, 9, 3):
            np.testing.assert_array_equal(read(index), PLANES[index], strict=True)
    np.testing.assert_array_equal(tifffile.imread(written_again(tmp_path / "a.tif")), stored)


@pytest.mark.parametrize("largest", [100, 2**28])
@pytest.mark.parametrize("order", "CF")
def test_an_array_takes_the_axes_that_are_given(tmp_path, monkeypatch, order, largest):
    monkeypatch.setattr(frames, "LARGEST_FRAME", largest)
    np.save(tmp_path / "a.npy", np.asarray(VALUES, order=order))
    np.testing.assert_array_equal(list(opened(tmp_path / "a.npy", "TZCYX").planes()), PLANES)
    np.testing.assert_array_equal(np.load(written_again(tmp_path / "a.npy", "TZCYX")), VALUES)


@pytest.mark.parametrize(
    ("shape", "axes", "letters"),
    [
        ((9, 18, 20), None, "QYX"),
        ((3, 18, 20), None, "CYX"),
        ((3, 18, 20), "TYX", "TYX"),
        ((18, 20), "ZYX", "YX"),
        ((9, 2, 18, 20), None, "QCYX"),
        ((9, 6, 18, 20), "CYX", "QCYX"),
        ((9, 18, 20, 3), None, "QYXC"),
    ],
)
def test_what_a_shape_tells(tmp_path, shape, axes, letters):
    np.save(tmp_path / "a.npy", np.zeros(shape))
    assert opened(tmp_path / "a.npy", axes).letters == letters


@pytest.mark.parametrize(
    ("shape", "axes"),
    [((2, 18, 20), None), ((9, 9, 20, 20), None), (VALUES.shape, None), ((9, 2, 18, 20), "ZYX")],
)
def test_axes_that_cannot_be_told_are_asked_for(tmp_path, shape, axes):
    np.save(tmp_path / "a.npy", np.zeros(shape))
    with pytest.raises(scotopic.InputError, match="a.npy: its shape.*--axes"):
        opened(tmp_path / "a.npy", axes)


def test_a_stack_is_not_taken_for_one_picture(tmp_path):
    np.save(tmp_path / "a.npy", PLANES[0])
    with pytest.raises(scotopic.InputError, match="a stack with the axes ZYX"):
        probe(ImageFile(str(tmp_path / "a.npy")), "ZYX")


@pytest.mark.parametrize("photometric", ["rgb", "minisblack"])
def test_given_axes_name_a_tiffs_planes_and_are_written(tmp_path, photometric):
    planar = {"planarconfig": "separate"} if photometric == "rgb" else {}
    tifffile.imwrite(tmp_path / "a.tif", PLANES[0], photometric=photometric, **planar)
    assert opened(written_again(tmp_path / "a.tif", "TYX")).leading == (("T", 3),)
    assert opened(tmp_path / "out.tif").letters == "TYX"
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "out.tif"), PLANES[0])


def test_spacing_is_in_micrometres_and_seconds(tmp_path):
    metadata = {"axes": "TZCYX", "unit": "nm", "spacing": 300, "finterval": 2, "tunit": "min"}
    resolution = (1 / 100, 1 / 200)
    tifffile.imwrite(
        tmp_path / "a.tif", VALUES, imagej=True, resolution=resolution, metadata=metadata
    )
    expected = {"T": 120, "Z": 0.3, "Y": 0.2, "X": 0.1}
    assert opened(tmp_path / "a.tif").spacing == pytest.approx(expected)


def test_each_position_of_an_ome_tiff_is_a_stack(tmp_path):
    images = [VALUES[0], VALUES[:, 0, 0, :9]]
    described = [
        {"axes": "ZCYX", "Name": "A1", "PhysicalSizeZ": 500, "PhysicalSizeZUnit": "nm"},
        {"axes": "TYX", "Name": "B2", "TimeIncrement": 3, "Channel": {"Name": "GFP"}},
    ]
    with tifffile.TiffWriter(tmp_path / "a.tif", ome=True) as writer:
        for image, metadata in zip(images, described, strict=True):
            writer.write(image, metadata=metadata, compression="zlib", **GREY)
    first, second = open_stacks(ImageFile(str(out := written_again(tmp_path / "a.tif"))), None)
    assert (first.letters, first.spacing, first.ome["Name"]) == ("ZCYX", {"Z": 0.5}, "A1")
    assert (second.spacing, second.ome["Channel"]) == ({"T": 3}, [{"Name": "GFP"}])
    for number, image in enumerate(images):
        np.testing.assert_array_equal(tifffile.imread(out, series=number), image)
    np.testing.assert_allclose(scotopic.read_image(out, image=1)[:, 0], images[1] / 65535, 1e-6)
    with pytest.raises(scotopic.InputError, match="holds 2 images. Set the argument image"):
        scotopic.read_image(out)


def test_read_image_gives_a_stacks_planes(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", VALUES, imagej=True)
    np.testing.assert_allclose(scotopic.read_image(tmp_path / "a.tif"), PLANES / 65535, 1e-6)


def test_an_error_beside_a_reader_is_not_blamed_on_the_file(tmp_path):
    np.save(tmp_path / "a.npy", PLANES)
    with pytest.raises(ZeroDivisionError), opened(tmp_path / "a.npy").reader():
        raise ZeroDivisionError
