"""Write CZI files."""

import struct

import imagecodecs
import numpy as np

_PIXEL_TYPES = {"uint8": (0, 3), "uint16": (1, 4), "float32": (2, 8)}  # Grey, and colour.


def tile(pixels, compression=0, shrunk=1, **start):
    """Describe a tile of grey or RGB `pixels` at the indices `start`, downscaled by `shrunk`."""
    kind = _PIXEL_TYPES[pixels.dtype.name][pixels.ndim == 3]
    data = (pixels[..., ::-1] if pixels.ndim == 3 else pixels).tobytes()
    if compression == 6:
        split = pixels.itemsize == 2
        data = np.frombuffer(data, "u1").reshape(-1, 2 if split else 1).T.tobytes()
        data = bytes([3, 1, split]) + imagecodecs.zstd_encode(data)
    elif compression == 5:
        data = imagecodecs.zstd_encode(data)
    sizes, start = {"Y": pixels.shape[0], "X": pixels.shape[1]}, dict.fromkeys("XYCZTS", 0) | start
    dimensions = [
        struct.pack("<4siifi", axis.encode(), at, size * shrunk if axis in sizes else 1, 0, size)
        for axis, at in start.items()
        for size in [sizes.get(axis, 1)]
    ]
    return kind, compression, dimensions, data


def _segment(name, body):
    return struct.pack("<16sqq", name, len(body), len(body)) + body


def write_czi(path, tiles, metadata="<Metadata/>"):
    content, entries = bytes(32 + 512), []
    for kind, compression, dimensions, data in tiles:
        entry = struct.pack(
            "<2siqii6xi", b"DV", kind, len(content), 0, compression, len(dimensions)
        )
        entries.append(entry + b"".join(dimensions))
        head = struct.pack("<iiq", 0, 0, len(data)) + entries[-1].ljust(240, b"\0")
        content += _segment(b"ZISRAWSUBBLOCK", head + data)
    described, text = len(content), f"<ImageDocument>{metadata}</ImageDocument>".encode()
    content += _segment(b"ZISRAWMETADATA", struct.pack("<i252x", len(text)) + text)
    header = struct.pack("<ii44xqq", 1, 0, len(content), described).ljust(512, b"\0")
    content += _segment(b"ZISRAWDIRECTORY", struct.pack("<i124x", len(entries)) + b"".join(entries))
    path.write_bytes(_segment(b"ZISRAWFILE", header) + content[32 + 512 :])
    return path
