"""Time each corruption beside the peer's, on one thread, and print a Markdown table.

    OMP_NUM_THREADS=1 PYTHONPATH=PEER python benchmarks/corruption_speed.py PHOTOS

Run it on an idle machine; it takes about three minutes. Both libraries take the same photographs in
their own format, at the five severities of the `imagenet` ladder, through their public `corrupt`.
They take turns, so that a drift in speed affects both, and each time is the median of its turns.
"""

import statistics
import time
from collections.abc import Callable

import imagecorruptions
import numpy as np
from corruption_peer import NAMES, as_batch, parser, photographs

import scotopic

BATCHES = {32: 64, 224: 16}
SEVERITIES = range(1, 6)
LEAST_TURNS, LEAST_SECONDS = 3, 2


def microseconds(name: str, pictures: np.ndarray, clock: Callable[[], float]) -> list[float]:
    """Ours and the peer's, for one image."""
    batch = as_batch(pictures)

    def ours(count: int) -> None:
        for severity in SEVERITIES:
            scotopic.corrupt(batch[:count], name, severity, "imagenet")

    def theirs(count: int) -> None:
        for severity in SEVERITIES:
            for picture in pictures[:count]:
                imagecorruptions.corrupt(picture, severity, name)

    turns: dict[Callable[[int], None], list[float]] = {ours: [], theirs: []}
    for library in turns:
        library(1)  # Our tables and the peer's compilation are paid for once.
    while len(turns[ours]) < LEAST_TURNS or sum(map(sum, turns.values())) < LEAST_SECONDS:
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
    ratios: dict[int, list[float]] = {side: [] for side in BATCHES}
    heads = [f"{side} px: ours, µs | Peer, µs | Speed-up" for side in BATCHES]
    print(f"| Corruption | {' | '.join(heads)} |\n|---|{'--:|' * 3 * len(BATCHES)}")
    for name in given.only:
        cells = []
        for side in BATCHES:
            ours, theirs = microseconds(name, pictures[side], clock)
            ratios[side].append(theirs / ours)
            cells.append(f"{ours:,.0f} | {theirs:,.0f} | {theirs / ours:.1f}×")
        print(f"| `{name}` | {' | '.join(cells)} |", flush=True)
    means = [f"| | {statistics.geometric_mean(column):.1f}×" for column in ratios.values()]
    print(f"| Geometric mean | {' | '.join(means)} |")


if __name__ == "__main__":
    main()
