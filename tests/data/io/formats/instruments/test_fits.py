"""FITS files."""

import numpy as np
import pytest
from astropy.io import fits
from hypothesis import given
from hypothesis import strategies as st

import scotopic

from instrument_files.checks import assert_values, copied, noise, opened


@given(
    planes=st.lists(st.integers(1, 4), max_size=2),
    dtype=st.sampled_from(["u1", "i1", "u2", "i2", "u4", "i4", "f4", "f8"]),
    kind=st.sampled_from([fits.PrimaryHDU, fits.ImageHDU, fits.CompImageHDU]),
)
def test_values_equal_the_librarys(tmp_path_factory, planes, dtype, kind):
    path = tmp_path_factory.mktemp("fits") / "a.fits"
    kind(noise((*planes, 6, 7), dtype)).writeto(path)
    assert_values(opened(path)[0], expected := fits.getdata(path, memmap=False))
    with fits.open(copied(opened(path), path.with_stem("copy")), memmap=False) as units:
        units.verify("exception")
        np.testing.assert_array_equal(units[-1].data, expected)


def test_scaled_integers_are_read_as_their_physical_values(tmp_path):
    unit = fits.PrimaryHDU(stored := noise((4, 6, 7), "i2"))
    unit.header.update(BSCALE=0.5, BZERO=100)
    unit.writeto(path := tmp_path / "a.fits")
    assert_values(opened(path)[0], expected := stored.astype("f4") / 2 + 100)
    copy = copied(opened(path), tmp_path / "copy.fits")
    np.testing.assert_array_equal(fits.getdata(copy), expected)


def test_a_compressed_primary_image_becomes_a_valid_extension(tmp_path):
    primary = fits.PrimaryHDU(noise((6, 7)))
    fits.CompImageHDU(primary.data, primary.header).writeto(path := tmp_path / "a.fits.fz")
    with fits.open(copied(opened(path), tmp_path / "copy.fits.fz")) as units:
        units.verify("exception")
        np.testing.assert_array_equal(units[1].data, primary.data)


@pytest.mark.parametrize("card", [b"GAIN    = 1.2.3", b"NOTE    = 'caf\xe9'", b"bad key = \x01"])
def test_a_card_that_breaks_the_rules_does_not_stop_restoring(tmp_path, card):
    fits.writeto(path := tmp_path / "a.fits", values := noise((6, 7)), fits.Header({"SPARE": 1}))
    start = (content := path.read_bytes()).index(b"SPARE")
    path.write_bytes(content[:start] + card.ljust(80) + content[start + 80 :])
    assert_values(opened(copied(opened(path), tmp_path / "copy.fits"))[0], values)


def test_every_image_is_restored_and_headers_masks_and_tables_are_kept(restorer, tmp_path):
    images, mask = noise((2, 18, 20), "u1"), noise((18, 20), "i2")
    units = [fits.PrimaryHDU(header=fits.Header({"OBJECT": "M31"}))]
    units += [fits.ImageHDU(image, fits.Header({"CRVAL1": 10.68}), "SCI") for image in images]
    units += [fits.CompImageHDU(mask, name="DQ"), fits.BinTableHDU(np.ones(3, [("flux", "f4")]))]
    fits.HDUList(units).writeto(tmp_path / "a.fits", checksum=True)
    (row,) = scotopic.predict(restorer, tmp_path / "a.fits", tmp_path / "out", float32=True)
    with fits.open(row.output, checksum=True) as restored:
        assert (restored[0].header["OBJECT"], restored[2].header["CRVAL1"]) == ("M31", 10.68)
        for unit, image in zip(restored[1:3], images, strict=True):
            np.testing.assert_array_equal(unit.data, scotopic.predict(restorer, image))
        np.testing.assert_array_equal(restored["DQ"].data, mask)
        assert restored[4].data["flux"].tolist() == [1, 1, 1]


@pytest.mark.parametrize(
    ("planes", "cards", "letters"),
    [
        (3, {}, "CYX"),
        (3, {"CTYPE3": "TIME"}, "TYX"),
        (3, {"CTYPE3": "FREQ"}, "QYX"),
        (2, {}, "QYX"),
    ],
)
def test_the_header_names_the_planes(tmp_path, planes, cards, letters):
    fits.writeto(tmp_path / "a.fits", noise((planes, 6, 7)), fits.Header(cards))
    assert opened(tmp_path / "a.fits")[0].letters == letters


@pytest.mark.parametrize("kept", [3, 100, 2880, 2900])
@pytest.mark.parametrize("kind", [fits.ImageHDU, fits.CompImageHDU])
def test_a_cut_extension_is_not_passed_over(tmp_path, kept, kind):
    values = noise((6, 7))
    fits.HDUList([fits.PrimaryHDU(values), kind(values)]).writeto(path := tmp_path / "a.fits")
    path.write_bytes(path.read_bytes()[: 2 * 2880 + kept])
    with pytest.raises(scotopic.InputError, match="damaged or cut short"):
        opened(path)
