"""Read HEIC and AVIF files, which share the HEIF container, at up to 12 bits.

The container specifies the picture's orientation. Its EXIF block only repeats that, and is ignored.
"""

from typing import IO, Any

import imagecodecs
from PIL import ExifTags, Image

from scotopic.data.io.formats.picture import Picture, check_size, from_samples
from scotopic.data.io.formats.pillow import refuse_animation
from scotopic.data.pixels.arrays import Pixels

_AVIF_BRANDS = {b"avif", b"avis"}
_BRANDS = {b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1", *_AVIF_BRANDS}
_VIEWS = ("ster", "altr")  # Groups of one scene's images: a stereo pair, or other renderings.


def is_heif(start: bytes) -> bool:
    """Return whether `start`, the first bytes of a file, mark it as HEIC or AVIF."""
    return bool(_brands(start) & _BRANDS)


def open_heif(file: IO[bytes], start: bytes) -> Picture:
    """Read the header of a HEIC or AVIF file, and return a `Picture` that can load its pixels.

    `start` holds the file's first bytes, which tell the two formats apart.
    """
    return _open_avif(file) if _brands(start) & _AVIF_BRANDS else _open_heic(file)


def _brands(start: bytes) -> set[bytes]:
    """Return the four-byte format codes (brands) in the `ftyp` box at the `start` of a file."""
    listed = start[8 : int.from_bytes(start[:4])] if start[4:8] == b"ftyp" else b""
    return {listed[index : index + 4] for index in range(0, len(listed), 4)}


def _container(file: IO[bytes]) -> Any:
    """Parse a HEIF file with libheif, so that its images will decode at their own bit depth."""
    import pillow_heif

    return pillow_heif.open_heif(file, convert_hdr_to_8bit=False, hdr_to_16bit=False)


def _open_heic(file: IO[bytes]) -> Picture:
    """Open a HEIC file's primary image. libheif returns its size and pixels already upright."""
    container = _container(file)
    image = container[container.primary_index]
    shape = (3 if image.mode.startswith("RGB") else 1, image.size[1], image.size[0])
    check_size(*shape)
    if not any(group["type"] in _VIEWS for group in image.info.get("entity_groups", ())):
        refuse_animation(sum(other.size == image.size for other in container))
    bits = image.info["bit_depth"]

    def load(_: float) -> Pixels:
        return from_samples(image, shape, bits, premultiplied=image.premultiplied_alpha)

    return Picture(shape, bits, load)


def _open_avif(file: IO[bytes]) -> Picture:
    """Open an AVIF file as a `Picture` at its full bit depth.

    This takes three libraries: Pillow reports the orientation, libheif reports the depth, and only
    imagecodecs decodes all the bits.
    """
    from PIL.AvifImagePlugin import AvifImageFile

    header = AvifImageFile(file)
    refuse_animation(header.n_frames)
    container = _container(file)
    shape = (3 if container.mode.startswith("RGB") else 1, header.height, header.width)
    check_size(*shape)
    bits = container.info["bit_depth"]
    exif = Image.Exif()
    exif.load(header.info.get("exif", b""))  # Pillow has put the container's orientation there.

    def load(_: float) -> Pixels:
        file.seek(0)
        return from_samples(imagecodecs.avif_decode(file.read()), shape, bits)

    return Picture(shape, bits, load, exif.get(ExifTags.Base.Orientation, 1))
