"""Find the bounding box of a run-length encoded mask, without building the mask itself."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, islice, pairwise

from scotopic.data.datasets.manifests.geometry import Corners

_RGBA = 4
_LONGEST_NUMBER = 64  # Bits.


def around_coco_mask(counts: Sequence[int] | str, height: int) -> Corners:
    """Return the bounding box of a COCO mask, from its run lengths and the image's `height`.

    The runs go down the columns, and the first is background. `counts` may be compressed text.
    """
    lengths = _decompressed(counts) if isinstance(counts, str) else counts
    runs = islice(pairwise(accumulate(lengths)), 0, None, 2)
    top, left, bottom, right = _around_runs(runs, height)
    return left, top, right, bottom


def around_brush(data: Sequence[int], width: int) -> Corners:
    """Return the bounding box of a Label Studio brush mask, from its bytes and the image's width.

    The mask encodes an RGBA image row by row.
    """
    runs = ((start // _RGBA, (stop - 1) // _RGBA + 1) for start, stop in _painted_runs(data))
    return _around_runs(runs, width)


def _around_runs(runs: Iterable[tuple[int, int]], width: int) -> Corners:
    """Return the bounding box of (start, stop) ranges of pixels that are numbered row by row."""
    if width < 1:
        raise ValueError("the mask does not state its size")
    columns, rows = list[int](), list[int]()
    for start, stop in runs:
        if start < stop:
            (top, left), (bottom, right) = divmod(start, width), divmod(stop - 1, width)
            columns += (left, right) if top == bottom else (0, width - 1)
            rows += (top, bottom)
    return (min(columns), min(rows), max(columns) + 1, max(rows) + 1) if rows else (0, 0, 0, 0)


def _decompressed(text: str) -> list[int]:
    """Read COCO's compressed run lengths.

    Each character holds five bits of a signed number, and a sixth bit if more follow. From the
    fourth number on, each is the difference from the last but one.
    """
    lengths, number, bits = list[int](), 0, 0
    for code in (ord(character) - ord("0") for character in text):
        number, bits = number + ((code % 32) << bits), bits + 5
        if not 0 <= code < 64 or bits > _LONGEST_NUMBER:
            raise ValueError("the mask is damaged")
        if code < 32:
            signed = number - (1 << bits) if code >= 16 else number
            lengths.append(signed + lengths[-2] if len(lengths) > 2 else signed)
            number = bits = 0
    return lengths


def _painted_runs(data: Sequence[int]) -> Iterator[tuple[int, int]]:
    """Yield the ranges of values that are not zero in Label Studio's stream of bits.

    The header gives the number of values, their size, and four sizes for a run's length. Each run
    then has one value that it repeats, or lists all of its values.
    """
    bits = iter("".join(f"{byte:08b}" for byte in bytes(data)))

    def take(count: int) -> int:
        if len(digits := "".join(islice(bits, count))) < count:
            raise ValueError("the mask is cut short")
        return int(digits, 2)

    total, value_size = take(32), take(5) + 1
    length_sizes, start = [take(4) + 1 for _ in range(4)], 0
    while start < total:
        repeats, length = take(1), take(length_sizes[take(2)]) + 1
        step = length if repeats else 1
        for first in range(start, start + length, step):
            if take(value_size):
                yield first, first + step
        start += length
