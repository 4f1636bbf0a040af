"""Compare our pixels with the peer's on 50 photographs, and print two Markdown tables.

    OMP_NUM_THREADS=1 PYTHONPATH=PEER python benchmarks/corruptions/pixel_agreement.py PHOTOS

A deterministic corruption is compared pixel by pixel. A random one is compared by its mean absolute
error from the clean photograph, redrawn until the standard error of the difference is under 1.5%.
The peer truncates to 8 bits, so for that comparison ours is truncated too.
"""

import itertools

import numpy as np
from peer import CONTROL, NAMES, ours, parser, photographs, theirs

DETERMINISTIC = (
    "defocus_blur",
    "zoom_blur",
    "brightness",
    "contrast",
    "pixelate",
    "jpeg_compression",
    "gaussian_blur",
    "saturate",
)
SEVERITIES = range(1, 6)
LEAST_DRAWS, MOST_DRAWS, PRECISION = 2, 40, 0.015


def distance(pictures: np.ndarray, name: str, severity: int) -> str:
    apart = np.abs(ours(pictures, name, severity, 0) - theirs(pictures, name, severity, 0))
    return f"{apart.mean():.2f} ({apart.max():.1f})"


def errors(corrupted: np.ndarray, pictures: np.ndarray) -> np.ndarray:
    # The margin keeps a whole level that float32 has left just short from being cut to the next.
    levels = np.floor(corrupted.astype(np.float32) + 1e-4)
    return np.abs(levels - pictures).mean((1, 2, 3))


def excess_error(pictures: np.ndarray, name: str, severity: int) -> str:
    draws = []
    for draw in itertools.count(1):
        seed = 10 * draw + severity
        draws.append([errors(f(pictures, name, severity, seed), pictures) for f in (ours, theirs)])
        if draw >= LEAST_DRAWS:
            mine, peers = np.moveaxis(draws, 1, 0)
            variance = (mine - peers).var(0, ddof=1).mean() / mine.size
            spread = np.sqrt(variance) / peers.mean()
            if spread < PRECISION or draw == MOST_DRAWS:
                break
    return f"{100 * (mine.mean() / peers.mean() - 1):+.1f} ± {100 * spread:.1f}"


def main() -> None:
    options = parser(__doc__)
    names = (*NAMES, CONTROL)
    options.add_argument("--only", nargs="+", choices=names, default=names, metavar="NAME")
    given = options.parse_args()
    pictures, _ = photographs(given.photos, 50)
    for title, compare, deterministic in (
        ("Mean (largest) difference, grey levels", distance, True),
        ("Our mean error above the peer's, % ± standard error", excess_error, False),
    ):
        print(f"\n| {title} | Severity 1 | 2 | 3 | 4 | 5 |\n|---|{'--:|' * 5}")
        for name in given.only:
            if (name in DETERMINISTIC) == deterministic:
                cells = [compare(pictures, name, severity) for severity in SEVERITIES]
                print(f"| `{name}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
