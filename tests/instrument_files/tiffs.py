"""Write TIFF files as ScanImage and Micro-Manager do, with their own blocks behind the header."""

import json
import struct

import numpy as np

ASCII, LONG, RATIONAL = 2, 4, 5


def append_pages(content, planes, tags_of, *, big=False):
    """Append a page for each plane, with its pixels behind its tags. Return the pages' offsets.

    `tags_of(number)` gives further tags as (code, type, bytes).
    """
    count, word = ("<Q", "Q") if big else ("<H", "I")
    width, link, offsets = struct.calcsize(word), 8 if big else 4, []
    for number, plane in enumerate(planes):
        numbers = {256: plane.shape[1], 257: plane.shape[0], 258: 8 * plane.itemsize, 259: 1}
        numbers |= {262: 1, 273: 0, 277: 1, 278: plane.shape[0], 279: plane.nbytes}
        numbers |= {339: 2} if plane.dtype.kind == "i" else {}
        others = tags_of(number)
        total = len(numbers) + len(others)
        content += bytes(len(content) % 2)
        offsets.append(len(content))
        numbers[273] = len(content) + struct.calcsize(count) + total * (4 + 2 * width) + width
        tags, behind = [(code, LONG, 1, value) for code, value in numbers.items()], plane.tobytes()
        for code, kind, value in others:
            if kind == LONG:
                tags.append((code, kind, 1, value))
            else:
                tags.append(
                    (code, kind, len(value) if kind == ASCII else 1, numbers[273] + len(behind))
                )
                behind += value
        struct.pack_into(f"<{word}", content, link, len(content))
        content += struct.pack(count, total)
        for tag in sorted(tags, key=lambda tag: tag[0]):
            content += struct.pack(f"<HH{word}{word}", *tag)
        link = len(content)
        content += bytes(width) + behind
    return offsets


def text(value):
    """Encode `value` as a TIFF string that is too long to be stored inside its tag."""
    return value.encode().ljust(9) + b"\0"


def write_scanimage(path, planes, settings, first_frame=1):
    """Write a BigTIFF of version 2016 or later. `settings` are MATLAB values by name."""
    settings = {"hChannels.channelSave": 1} | settings
    lines = text("".join(f"SI.{name} = {value}\n" for name, value in settings.items()))
    content = bytearray(b"II+\0\x08\0\0\0" + bytes(8))
    content += struct.pack("<4I", 117637889, 4, len(lines), 0) + lines
    description = text(f"frameNumbers = {first_frame}\nacquisitionNumbers = 1\n")
    append_pages(
        content, planes, lambda _: [(270, ASCII, description), (305, ASCII, lines)], big=True
    )
    path.write_bytes(content)
    return path


def write_old_scanimage(path, planes, description):
    """Write a classic TIFF of version 3 to 5, with the settings in each page's description."""
    content = bytearray(b"II*\0" + bytes(4))
    append_pages(content, planes, lambda _: [(270, ASCII, text(description))])
    path.write_bytes(content)
    return path


def ome_xml(images, uuid=None):
    """Describe `images`, each as (name, size of T, Z, C, Y and X, {(t, z, c): (file, page)})."""
    parts = []
    for number, (name, shape, places) in enumerate(images):
        sizes = " ".join(f'Size{axis}="{size}"' for axis, size in zip("TZCYX", shape, strict=True))
        channels = "".join(f'<Channel ID="Channel:{c}" Name="dye {c}"/>' for c in range(shape[2]))
        data = "".join(
            f'<TiffData FirstT="{t}" FirstZ="{z}" FirstC="{c}" IFD="{page}" PlaneCount="1">'
            f'<UUID FileName="{file}">urn:uuid:{file}</UUID></TiffData>'
            for (t, z, c), (file, page) in places.items()
        )
        parts.append(
            f'<Image ID="Image:{number}" Name="{name}"><Pixels DimensionOrder="XYCZT" {sizes} '
            'Type="uint16" PhysicalSizeX="0.25" PhysicalSizeY="0.25" PhysicalSizeZ="1.5" '
            f'TimeIncrement="400" TimeIncrementUnit="ms">{channels}{data}</Pixels></Image>'
        )
    return ome_root("".join(parts), uuid)


def ome_root(content, uuid=None):
    attribute = f' UUID="urn:uuid:{uuid}"' if uuid else ""
    return (
        f'<OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06"{attribute}>{content}</OME>'
    )


def write_micromanager(folder, values, file_of, acquired=None, *, with_ome=True):
    """Write `values` [P, T, Z, C, Y, X] as image stack files, and return their paths.

    `file_of(p, t, z, c)` numbers a plane's file. `acquired(p, t, z, c)` tells whether it exists.
    """
    files, places = {}, [{} for _ in values]
    for place in np.ndindex(values.shape[:4]):
        if acquired is None or acquired(*place):
            name = f"run_MMStack_{file_of(*place)}.ome.tif"
            places[place[0]][place[1:]] = name, len(files.setdefault(name, []))
            files[name].append(place)
    images = [
        (f"Well {p}", values.shape[1:], planes_of_position)
        for p, planes_of_position in enumerate(places)
    ]
    summary = dict(zip(("Positions", "Frames", "Slices", "Channels"), values.shape, strict=False))
    summary |= {"MicroManagerVersion": "2.0.3", "Prefix": "run", "TimeFirst": False}
    summary |= {"ChNames": [f"dye {c}" for c in range(values.shape[3])], "Interval_ms": 400}
    descriptions = [ome_xml(images)] if with_ome else []
    descriptions.append("ImageJ=1.53c\nhyperstack=true\nunit=um\nspacing=1.5\n")
    per_centimetre = struct.pack("<II", 40000, 1)
    shared = [(282, RATIONAL, per_centimetre), (283, RATIONAL, per_centimetre), (296, LONG, 3)]
    shared.append((51123, ASCII, text('{"Camera": "a"}')))
    first = [*shared, *((270, ASCII, text(description)) for description in descriptions)]
    for name, held in files.items():
        settings = json.dumps(summary).encode()
        content = bytearray(b"II*\0" + bytes(28))
        content += struct.pack("<II", 2355492, len(settings)) + settings
        planes = [values[place] for place in held]
        offsets = append_pages(content, planes, lambda number: shared if number else first)
        rows = [(c, z, t, p, offset) for (p, t, z, c), offset in zip(held, offsets, strict=True)]
        struct.pack_into("<II", content, 8, 54773648, len(content))
        content += struct.pack("<II", 3453623, len(rows)) + np.array(rows, "<u4").tobytes()
        struct.pack_into("<II", content, 16, 483765892, len(content))
        content += struct.pack("<II", 347834724, 2) + b"{}"
        (folder / name).write_bytes(content)
    return [folder / name for name in files]


def write_ndtiff(folder, files):
    """Write an NDTiff data set. Each file is a list of (coordinates, plane)."""
    index, paths = b"", []
    for number, held in enumerate(files):
        paths.append(folder / f"run_NDTiffStack_{number}.tif")
        content = bytearray(
            b"II*\0" + bytes(4) + struct.pack("<5I", 483729, 3, 2, 2355492, 2) + b"{}"
        )
        metadata = [(51123, ASCII, text('{"Camera": "a"}'))]
        offsets = append_pages(content, [plane for _, plane in held], lambda _, tags=metadata: tags)
        paths[-1].write_bytes(content)
        for (coordinates, plane), offset in zip(held, offsets, strict=True):
            for field in (json.dumps(coordinates).encode(), paths[-1].name.encode()):
                index += struct.pack("<I", len(field)) + field
            pixels = offset + 2 + 10 * 12 + 4  # Behind the page's ten tags.
            index += struct.pack("<8I", pixels, *plane.shape[::-1], 1, 0, 0, 0, 0)
    (folder / "NDTiff.index").write_bytes(index)
    return paths
