"""Write ND2 files of version 3."""

import struct
import zlib

import numpy as np

_MAGIC = 0x0ABECEDA
_END = b"ND2 CHUNK MAP SIGNATURE 0000001!"


def _variant(name, value):
    """Encode one named value. A list is a group whose entries have no names."""
    label = bytes([len(name) + 1]) + f"{name}\0".encode("utf-16-le")
    if isinstance(value, dict | list):
        entries = value.items() if isinstance(value, dict) else [("", entry) for entry in value]
        body = b"".join(_variant(*entry) for entry in entries)
        head = struct.pack("<IQ", len(value), 1 + len(label) + 12 + len(body))
        return b"\x0b" + label + head + body + bytes(8 * len(value))
    if isinstance(value, str):
        return b"\x08" + label + f"{value}\0".encode("utf-16-le")
    kind, code = {bool: (1, "?"), int: (3, "<I"), float: (6, "<d")}[type(value)]
    return bytes([kind]) + label + struct.pack(code, value)


def _experiment(loops):
    (letter, count), *inner = loops
    point = {"dPosX": 0.0, "dPosY": 0.0, "dPosZ": 0.0, "dPFSOffset": 0.0, "dPosName": ""}
    kind, parameters = {
        "T": (1, {"dStart": 0.0, "dPeriod": 250.0, "dDuration": 0.0}),
        "P": (2, {"bUseZ": False, "Points": [point] * count}),
        "Z": (4, {"dZStep": 2.0}),
    }[letter]
    following = {"ppNextLevelEx": [_experiment(inner)]} if inner else {}
    return {"eType": kind, "uLoopPars": parameters | {"uiCount": count}} | following


def write_nd2(path, values, loops="", *, padding=0, compressed=False, frames=None, declared=None):
    """Write `values` [*loops, C, Y, X, S] as they are to be stored.

    Only the frames with the numbers `frames` are written, and the file says it has `declared`.
    """
    channels, height, width, samples = values.shape[-4:]
    rows = np.moveaxis(values, -4, -2).reshape(-1, height, width * channels * samples)
    rows = np.pad(rows, [(0, 0), (0, 0), (0, padding)])
    frames = range(len(rows)) if frames is None else frames
    attributes = {"uiWidth": width, "uiHeight": height, "uiWidthBytes": rows[0, 0].nbytes}
    attributes |= dict.fromkeys(("uiBpcInMemory", "uiBpcSignificant"), 8 * values.itemsize)
    attributes |= {"uiComp": channels * samples, "uiSequenceCount": declared or len(frames)}
    attributes["eCompression"] = 0 if compressed else 2
    plane = {"uiColor": 0xFF00, "uiCompCount": samples, "pFluorescentProbe": {"m_sName": ""}}
    planes = {
        f"a{channel}": plane | {"sDescription": f"dye {channel}"} for channel in range(channels)
    }
    picture = {"dCalibration": 0.5, "bCalibrated": True, "dAspect": 1.0}
    picture["sPicturePlanes"] = {"uiCount": channels, "sPlaneNew": planes}
    chunks = {
        "ImageAttributesLV!": _variant("SLxImageAttributes", attributes),
        "ImageMetadataSeqLV|0!": _variant("SLxPictureMetadata", picture),
    }
    if loops:
        experiment = _experiment(list(zip(loops, values.shape, strict=False)))
        chunks["ImageMetadataLV!"] = _variant("SLxExperiment", experiment)
    for number in frames:
        pixels = rows[number].tobytes()
        chunks[f"ImageDataSeq|{number}!"] = bytes(8) + (
            zlib.compress(pixels) if compressed else pixels
        )
    content = struct.pack(
        "<IIQ32s64s", _MAGIC, 32, 64, b"ND2 FILE SIGNATURE CHUNK NAME01!", b"Ver3.0"
    )
    listed = b""
    for name, data in chunks.items():
        listed += name.encode() + struct.pack("<QQ", len(content), len(data))
        content += struct.pack("<IIQ4072s", _MAGIC, 4072, len(data), name.encode()) + data
    listed += _END + struct.pack("<Q", len(content))
    content += struct.pack("<IIQ32s", _MAGIC, 32, len(listed), b"ND2 FILEMAP SIGNATURE NAME 0001!")
    path.write_bytes(content + listed)
    return path
