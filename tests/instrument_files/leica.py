"""Write LIF files."""

import struct

import numpy as np

DIMENSION_IDS = {"X": 1, "Y": 2, "Z": 3, "T": 4, "E": 5, "M": 10}
LIFETIME = '<Element Name="decay"><Data><SingleMoleculeDetection IsImage="true"/></Data></Element>'


def series(values, axes, name="cells", *, padding=0, bgr=False):
    """Describe `values`, stored in the order of `axes`, with `padding` pixels after each row."""
    stored = np.flip(values, axes.index("S")) if bgr else values
    stored = np.pad(stored, [(0, padding if axis == "X" else 0) for axis in axes])
    sizes, strides = (dict(zip(axes, part, strict=True)) for part in (values.shape, stored.strides))
    tags = [0] if "S" not in axes else [3, 2, 1] if bgr else [1, 2, 3]
    channels = "".join(
        f'<ChannelDescription DataType="{int(values.dtype.kind == "f")}" ChannelTag="{tag}" '
        f'Resolution="{8 * values.itemsize}" Min="0" Max="1" Unit="" NameOfMeasuredQuantity="" '
        f'LUTName="{("Red", "Green", "Glow")[channel]}" IsLUTInverted="0" BitInc="0" '
        f'BytesInc="{channel * strides.get("C", 0) + sample * strides.get("S", 0)}"/>'
        for channel in range(sizes.get("C", 1))
        for sample, tag in enumerate(tags)
    )
    dimensions = "".join(
        f'<DimensionDescription DimID="{number}" NumberOfElements="{sizes[axis]}" Origin="0" '
        f'Unit="m" Length="{(sizes[axis] - 1) * number * 1e-6}" BitInc="0" '
        f'BytesInc="{strides[axis]}"/>'
        for axis, number in DIMENSION_IDS.items()
        if axis in axes
    )
    description = f"<Channels>{channels}</Channels><Dimensions>{dimensions}</Dimensions>"
    return name, description, stored.tobytes()


def write_lif(path, *images, others=""):
    """Write the `images` that `series` describes, and the XML elements `others`."""
    elements = "".join(
        f'<Element Name="{name}"><Data><Image><ImageDescription>{description}</ImageDescription>'
        f'</Image></Data><Memory Size="{len(pixels)}" MemoryBlockID="{number}"/></Element>'
        for number, (name, description, pixels) in enumerate(images)
    )
    text = (
        f'<LMSDataContainerHeader Version="2"><Element Name="a"><Children>{elements}{others}'
        "</Children></Element></LMSDataContainerHeader>"
    )
    content = struct.pack("<IIBI", 0x70, 2 * len(text) + 5, 0x2A, len(text))
    content += text.encode("utf-16-le")
    for number, (_, _, pixels) in enumerate(images):
        content += struct.pack("<IIBQBI", 0x70, 16, 0x2A, len(pixels), 0x2A, 1)
        content += str(number).encode("utf-16-le") + pixels
    path.write_bytes(content)
    return path
