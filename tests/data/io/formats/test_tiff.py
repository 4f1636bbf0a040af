"""TIFF files that tifffile reads without an error, but not as their authors meant."""

import io

import numpy as np
import pytest
import tifffile

import scotopic
from scotopic.data.io.formats.decode import ImageFile, probe
from scotopic.data.io.formats.stack_files import NewStack, write_stacks
from scotopic.data.io.formats.stacks import open_stack
from scotopic.data.pixels.arrays import to_unit

PLANES = np.random.default_rng(0).integers(0, 256, (6, 16, 24), dtype=np.uint8)
COLOUR = PLANES[:3].transpose(1, 2, 0)
PLAIN = {"photometric": "minisblack", "metadata": None}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.tif"


def restored_as_is(path):
    stack, out = open_stack(ImageFile(str(path)), None), path.with_name("out.tif")
    planes = list(stack.planes())
    with out.open("wb") as file:
        write_stacks(file, ".tif", [NewStack(stack, planes[0].dtype, planes)])
    return out


def assert_reads_as(path, expected):
    """Check the pixels when read as an image, as a stack, and after writing that stack again."""
    (plane,) = open_stack(ImageFile(str(path)), None).planes()
    assert probe(ImageFile(str(path)), None)[0] == expected.shape
    for image in (to_unit(plane), *map(scotopic.read_image, (path, restored_as_is(path)))):
        np.testing.assert_allclose(image, expected / 255, atol=1e-6)


def assert_refused(path, message):
    for read in (probe, open_stack):
        with pytest.raises(scotopic.InputError, match=message):
            read(ImageFile(str(path)), None)


@pytest.mark.parametrize(
    "options",
    [
        PLAIN,
        PLAIN | {"bigtiff": True, "byteorder": ">"},
        PLAIN | {"compression": "zlib"},
        {},
        {"truncate": True},
        {"ome": True},
        {"imagej": True},
        {"imagej": True, "truncate": True},
    ],
    ids=str,
)
def test_a_stack_cut_short_is_not_read_as_its_first_planes(path, options):
    tifffile.imwrite(whole := io.BytesIO(), PLANES, **options)
    for share in (0.3, 0.5, 0.7):
        path.write_bytes(whole.getvalue()[: int(share * len(whole.getvalue()))])
        assert_refused(path, "remove it")


def test_planes_that_are_declared_and_absent_are_not_made_up(path):
    ome = tifffile.OmeXml()
    ome.addimage("u1", (4, 16, 24), (4, 1, 1, 16, 24, 1), axes="CYX")
    for description in (ome.tostring(), "ImageJ=1.53\nimages=4\nchannels=4\n"):
        tifffile.imwrite(path, PLANES[:2], description=description, **PLAIN)
        assert_refused(path, "declares 4 planes, and it holds 2")


def test_imagej_may_count_the_colours_as_images(path):
    tifffile.imwrite(path, COLOUR, description="ImageJ=\nimages=3\nchannels=3\n", metadata=None)
    np.testing.assert_allclose(scotopic.read_image(path), PLANES[:3] / 255, atol=1e-6)


@pytest.mark.parametrize("metadata", [None, {}])
@pytest.mark.parametrize("subifds", [None, 1])
def test_a_thumbnail_that_comes_first_is_passed_over(path, metadata, subifds):
    with tifffile.TiffWriter(path) as file:
        file.write(COLOUR[::4, ::4], subfiletype=1, subifds=subifds, metadata=metadata)
        file.write(PLANES[4], resolution=(7, 9), metadata=metadata)
    assert_reads_as(path, PLANES[4:5])
    with tifffile.TiffFile(restored_as_is(path)) as file:
        assert file.pages.first.resolution == (7, 9)


def test_a_mask_is_no_frame(path):
    with tifffile.TiffWriter(path) as file:
        file.write(COLOUR, metadata=None)
        file.write(PLANES[0] > 9, subfiletype=4, photometric="mask", metadata=None)
    assert_reads_as(path, PLANES[:3])


def test_planar_ycbcr_is_not_taken_for_rgb(path):
    options = {"planarconfig": "separate", "compression": "jpeg", "subsampling": (1, 1)}
    tifffile.imwrite(path, PLANES[:3], photometric="ycbcr", **options)
    assert_refused(path, "its colours are YCBCR")


@pytest.mark.parametrize("fourth", [PLANES[3], 0 * PLANES[3]])
@pytest.mark.parametrize("order", [(0, 1, 2), (1, 2, 0)])
def test_an_arrays_fourth_channel_is_not_taken_for_alpha(path, order, fourth):
    array, planar = np.stack([*PLANES[:3], fourth]), "contig" if order[0] else "separate"
    deep = array.transpose(order) * np.uint16(257)
    tifffile.imwrite(path, deep, photometric="rgb", planarconfig=planar)
    assert_reads_as(path, array)


def test_a_measured_fourth_channel_of_bytes_does_not_veil_the_other_three(path):
    tifffile.imwrite(path, np.dstack([COLOUR, PLANES[3]]))
    np.testing.assert_allclose(scotopic.read_image(path), PLANES[:3] / 255, atol=1e-6)
    np.testing.assert_array_equal(tifffile.imread(restored_as_is(path)), tifffile.imread(path))
    sparse = np.stack([*PLANES[:3], PLANES[3] * (PLANES[4] > 200)])
    tifffile.imwrite(path, sparse, photometric="rgb", planarconfig="separate")
    np.testing.assert_allclose(scotopic.read_image(path), PLANES[:3] / 255, atol=1e-6)


def test_imagejs_tint_is_ignored_and_its_indexed_colours_are_not(path):
    green = np.outer([0, 256, 0], np.arange(256)).astype(np.uint16)
    tifffile.imwrite(path, PLANES[0], imagej=True, colormap=green)
    assert_reads_as(path, PLANES[:1])
    palette = PLANES.reshape(-1, 256)[:3]
    tifffile.imwrite(path, PLANES[0], imagej=True, colormap=palette * np.uint16(257))
    assert_reads_as(path, palette[:, PLANES[0]])
    palette = np.eye(3, 256, dtype=np.uint8) * 200
    tifffile.imwrite(path, PLANES[0] % 3, imagej=True, colormap=palette * np.uint16(257))
    assert_reads_as(path, palette[:, PLANES[0] % 3])


@pytest.mark.parametrize(
    ("description", "axes"), [("images=6", "ZYX"), ("channels=2\nslices=3\norder=zct", "CZYX")]
)
def test_imagej_stacks_of_any_axes_are_written_again(path, description, axes):
    tifffile.imwrite(path, PLANES, description=f"ImageJ=1.53\n{description}\n", **PLAIN)
    with tifffile.TiffFile(restored_as_is(path)) as file:
        assert file.series[0].axes == axes
        np.testing.assert_array_equal(file.asarray().reshape(PLANES.shape), PLANES)


def test_a_missing_codec_is_not_called_damage(path):
    tifffile.imwrite(path, PLANES[0])
    with tifffile.TiffFile(path, mode="r+") as file:
        file.pages.first.tags["Compression"].overwrite(tifffile.COMPRESSION.THUNDERSCAN)
    with pytest.raises(scotopic.InputError, match="encoding is not supported.*Save it as PNG"):
        scotopic.read_image(path)
