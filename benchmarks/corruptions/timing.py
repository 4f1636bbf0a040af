"""Time each corruption beside the peer's, on one thread, and print a Markdown table.

    OMP_NUM_THREADS=1 PYTHONPATH=PEER python benchmarks/corruptions/timing.py PHOTOS

It takes about three minutes; on a busy machine, give --cpu-time. Both libraries take the same
photographs in their own format, at the five severities of the `imagenet` ladder, through their
public `corrupt`. Ours takes them twice: contiguous, and channels-last as decoders give them. The
three take turns, so that a drift in speed affects all, and each time is the median of its turns.
"""

import statistics
import time
from collections.abc import Callable
from functools import partial

import imagecorruptions
import numpy as np
import torch
from peer import NAMES, as_batch, parser, photographs

import scotopic

BATCHES = {32: 64, 224: 16}
LAYOUTS = (torch.contiguous_format, torch.channels_last)
SEVERITIES = range(1, 6)
LEAST_TURNS, LEAST_SECONDS = 3, 2


def microseconds(name: str, pictures: np.ndarray, clock: Callable[[], float]) -> list[float]:
    """Return the time per image of scotopic in each memory layout, and then of the peer."""

    def ours(batch: torch.Tensor, count: int) -> None:
        for severity in SEVERITIES:
            scotopic.corrupt(batch[:count], name, severity, "imagenet")

    def theirs(count: int) -> None:
        for severity in SEVERITIES:
            for picture in pictures[:count]:
                imagecorruptions.corrupt(picture, severity, name)

    batches = [as_batch(pictures).contiguous(memory_format=layout) for layout in LAYOUTS]
    libraries = [*(partial(ours, batch) for batch in batches), theirs]
    turns: dict[Callable[[int], None], list[float]] = {library: [] for library in libraries}
    for library in turns:
        library(1)  # Our tables and the peer's compilation are paid for once.
    while len(turns[theirs]) < LEAST_TURNS or sum(map(sum, turns.values())) < LEAST_SECONDS:
        for library, seconds in turns.items():
            start = clock()
            library(len(pictures))
            seconds.append(clock() - start)
    images = len(pictures) * len(SEVERITIES)
    return [statistics.median(seconds) / images * 1e6 for seconds in turns.values()]


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--only", nargs="+", choices=NAMES, default=NAMES, metavar="NAME")
    options.add_argument("--batch", type=int, help=f"by default, by image size: {BATCHES}")
    options.add_argument("--cpu-time", action="store_true", help="for a machine that is not idle")
    given = options.parse_args()
    clock = time.process_time if given.cpu_time else time.perf_counter
    pictures = {
        side: photographs(given.photos, given.batch or count, side)[0]
        for side, count in BATCHES.items()
    }
    heads = [f"{side} px: peer, µs | Speed-up, contiguous | Channels-last" for side in BATCHES]
    print(f"| Corruption | {' | '.join(heads)} |\n|---|{'--:|' * 3 * len(BATCHES)}")
    ratios: dict[int, list[list[float]]] = {side: [] for side in BATCHES}
    for name in given.only:
        cells = []
        for side, rows in ratios.items():
            *ours, theirs = microseconds(name, pictures[side], clock)
            rows.append([theirs / duration for duration in ours])
            cells += [f"{theirs:,.0f}", *(f"{ratio:.1f}×" for ratio in rows[-1])]
        print(f"| `{name}` | {' | '.join(cells)} |", flush=True)
    cells = []
    for rows in ratios.values():
        means = map(statistics.geometric_mean, zip(*rows, strict=True))
        cells += ["", *(f"{mean:.1f}×" for mean in means)]
    print(f"| Geometric mean | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
