"""Compare one verdict per track with a label per frame, on the night frames of `signs`.

    python benchmarks/cameras/track_verdicts.py SIGNS --work DIR

A deliberately weak model is trained for each of three seeds. On `tune_night`, other ways to pool a
track's probabilities are also scored. Only files whose names identify their track are used.
"""

import argparse
import csv
from pathlib import Path

import numpy as np

import scotopic

WEAK = {"model": "fast", "exposure": "log", "flip": False, "epochs": 2, "per_class": 150}
POOLINGS = {
    "mean": lambda shares: shares.mean(0),
    "product": lambda shares: np.log(shares + 1e-9).sum(0),
    "surest": lambda shares: shares.max(0),
    "vote": lambda shares: np.bincount(shares.argmax(1)),
}


def score(run: Path, folder: Path, work: Path, *, alternatives: bool) -> dict[str, float]:
    """Return the share of the frames that are wrong: alone, and by the verdict on their track."""
    files = [file for file in sorted(folder.glob("*/*.png")) if not file.name.startswith("test")]
    with (work / "tracks.csv").open("w", newline="") as table:
        lines = [(file.resolve(), file.stem.rpartition("_")[0]) for file in files]
        csv.writer(table).writerows([("path", "track"), *lines])
    classes = np.array(scotopic.load(run).classes)
    rows = scotopic.predict(run, work / "tracks.csv", burst_column="track", top=len(classes))
    truth = np.array([Path(row.path).parent.name for row in rows])
    tracks = np.array([row.burst.number for row in rows])
    errors = {
        "frames": np.mean(truth != [row.label for row in rows]),
        "tracks": np.mean(truth != [row.burst.label for row in rows]),
    }
    shares = np.array([[dict(row.top)[name] for name in classes] for row in rows])
    for name, pool in POOLINGS.items() if alternatives else ():
        verdicts = {track: pool(shares[tracks == track]).argmax() for track in set(tracks)}
        errors[name] = np.mean(truth != classes[[verdicts[track] for track in tracks]])
    never_right = [
        t for t in set(tracks) if (classes[shares.argmax(1)] != truth)[tracks == t].all()
    ]
    errors["never right"] = np.isin(tracks, never_right).mean()
    counts = {"frame count": len(rows), "track count": len(set(tracks))}
    return counts | {name: round(100 * float(error), 1) for name, error in errors.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("signs", type=Path)
    parser.add_argument("--work", type=Path, required=True, help="a folder for the runs")
    given = parser.parse_args()
    for seed in range(3):
        run = given.work / f"seed-{seed}"
        scotopic.train(given.signs / "train", run, seed=seed, resume=True, progress=False, **WEAK)
        for name in ("tune_night", "test_night"):
            errors = score(run, given.signs / name, given.work, alternatives=name == "tune_night")
            print(f"seed {seed}, {name}: {errors}", flush=True)
