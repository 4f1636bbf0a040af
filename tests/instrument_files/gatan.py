"""Write DM3 and DM4 files."""

import struct

import numpy as np

# For each NumPy type, Digital Micrograph's codes for such an image and for one of its values.
TYPES = {"i2": (1, 2), "f4": (2, 6), "u1": (6, 8), "i4": (7, 3), "i1": (9, 9), "u2": (10, 4)}
TYPES |= {"u4": (11, 5), "f8": (12, 7)}
COMPLEX, COLOUR = 3, 23


def image(values, units=("nm", "nm", "", ""), kind=None):
    """Describe an image. `units` are those of X, Y and the further axes, whose steps are 2."""
    data = {
        "Calibrations": {
            "Dimension": [
                {"Origin": np.float32(0), "Scale": np.float32(2), "Units": unit}
                for unit in units[: values.ndim]
            ]
        },
        "Data": values.ravel(),
        "DataType": np.uint32(kind or TYPES[values.dtype.str[1:]][0]),
        "Dimensions": list(np.array(values.shape[::-1], "u4")),
    }
    return {"ImageData": data, "Name": "grid"}


def _encoded(value, word):
    """Encode a group or a value, with `word` as the struct code of sizes."""
    if isinstance(value, dict | list):
        entries = value.items() if isinstance(value, dict) else [("", entry) for entry in value]
        content = struct.pack(f">BB{word}", 0, 1, len(value))
        for name, entry in entries:
            body = _encoded(entry, word)
            content += struct.pack(">BH", 20 if isinstance(entry, dict | list) else 21, len(name))
            content += name.encode() + (struct.pack(">Q", len(body)) if word == "Q" else b"") + body
        return content
    if isinstance(value, str):
        value = np.frombuffer(value.encode("utf-16-le"), "u2")
    kind = TYPES[value.dtype.str[1:]][1]
    info = (20, kind, value.size) if value.ndim else (kind,)
    return b"%%%%" + struct.pack(f">{len(info) + 1}{word}", len(info), *info) + value.tobytes()


def write_dm(path, *images):
    """Write a thumbnail and the `images`, in the version that the suffix names."""
    version = int(path.suffix[-1])
    word = "Q" if version == 4 else "I"
    thumbnail = image(np.zeros((6, 6), "i4"), kind=COLOUR)
    root = {"ImageList": [thumbnail, *images], "Thumbnails": [{"ImageIndex": np.uint32(0)}]}
    body = _encoded(root, word)
    path.write_bytes(struct.pack(f">I{word}I", version, len(body), 1) + body + bytes(8))
    return path
