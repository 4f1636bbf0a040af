"""Read JPEG 2000 files with OpenJPEG.

Pillow only reads the header, because it would reduce high-depth colour to 8 bits.
"""

from typing import IO

import imagecodecs
from PIL.Jpeg2KImagePlugin import Jpeg2KImageFile

from scotopic.data.io.formats.picture import Picture, check_size, from_samples
from scotopic.errors import InputError

_CODESTREAM = b"\xff\x4f\xff\x51"
SIGNATURES = (b"\0\0\0\x0cjP  \r\n\x87\n", _CODESTREAM)

_CHANNELS = {"L": 1, "LA": 1, "I;16": 1, "RGB": 3, "RGBA": 3}
# The offset in the codestream of the byte that holds a sign bit and the depth minus one.
_DEPTH_AT = 42


def open_jpeg2000(file: IO[bytes]) -> Picture:
    """Read the header of a JPEG 2000 file, and return a `Picture` that can load its pixels.

    The pixels keep their full bit depth. Only grey and RGB images are supported.
    """
    header = Jpeg2KImageFile(file)
    if header.mode not in _CHANNELS:
        raise InputError(f"its colours are {header.mode}. Save it as grey or RGB.")
    shape = (_CHANNELS[header.mode], header.height, header.width)
    check_size(*shape)
    file.seek(0)
    content = file.read()
    signed, depth = divmod(content[content.index(_CODESTREAM) + _DEPTH_AT], 128)
    bits = depth + 1 - signed
    return Picture(
        shape, bits, lambda _: from_samples(imagecodecs.jpeg2k_decode(content), shape, bits)
    )
