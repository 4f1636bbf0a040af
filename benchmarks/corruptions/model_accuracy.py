"""Score a pretrained ResNet-18 under our corruptions and the peer's, and print a Markdown table.

    OMP_NUM_THREADS=1 PYTHONPATH=PEER python benchmarks/corruptions/model_accuracy.py PHOTOS

PHOTOS holds one photograph of each of ImageNet's 1,000 classes, named so that they sort by class,
as in GitHub's EliSchwartz/imagenet-sample-images. Each finished corruption is added to --results,
so a run that was stopped goes on from there. Delete a line to measure it again.
"""

import json
from collections.abc import Callable
from pathlib import Path

import numpy as np
import timm
import torch
from peer import CONTROL, NAMES, as_batch, ours, parser, photographs, theirs

MODEL, SEVERITY, BATCH = "resnet18.a1_in1k", 3, 10
CUT = "gaussian_blur, truncated"

Library = Callable[[np.ndarray, str, int, int], np.ndarray]


@torch.inference_mode()
def hits(
    model: torch.nn.Module, pictures: np.ndarray, labels: np.ndarray, name: str, library: Library
) -> str:
    """Return 1 for each photograph that is classified correctly, and 0 for the others."""
    mean, std = (torch.tensor(model.pretrained_cfg[key])[:, None, None] for key in ("mean", "std"))
    guesses = []
    for start in range(0, len(pictures), BATCH):
        batch = as_batch(library(pictures[start : start + BATCH], name, SEVERITY, start))
        batch = ((batch - mean) / std).contiguous(memory_format=torch.channels_last)
        guesses += model(batch).argmax(1).tolist()
    return "".join(str(int(hit)) for hit in guesses == labels)


def truncated(pictures: np.ndarray, name: str, severity: int, seed: int) -> np.ndarray:
    """Apply scotopic's corruption and truncate the result to 8 bits, as the peer does."""
    return np.floor(ours(pictures, name.partition(",")[0], severity, seed))


def row(record: dict[str, str]) -> str:
    mine, peers = (np.array(list(record[key]), int) for key in ("ours", "peer"))
    margin = 1.96 * (mine - peers).std(ddof=1) / np.sqrt(len(mine))
    return (
        f"| `{record['corruption']}` | {100 * mine.mean():.1f} | {100 * peers.mean():.1f} "
        f"| {100 * (mine - peers).mean():+.1f} | ±{100 * margin:.1f} |"
    )


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--count", type=int, default=500, help="how many photographs")
    names = (*NAMES, CONTROL, CUT)
    options.add_argument("--only", nargs="+", choices=names, default=names, metavar="NAME")
    default = Path(__file__).parents[1] / "results" / "corruption_accuracy.jsonl"
    options.add_argument("--results", type=Path, default=default)
    given = options.parse_args()
    lines = given.results.read_text().splitlines() if given.results.exists() else []
    done = {r["corruption"]: r for r in map(json.loads, lines) if len(r["ours"]) == given.count}
    pictures, labels = photographs(given.photos, given.count)
    model = timm.create_model(MODEL, pretrained=True).eval().to(memory_format=torch.channels_last)
    print("| Corruption | Ours, % | Peer, % | Difference | 95% paired sampling error |")
    print("|---|--:|--:|--:|--:|")
    for name in given.only:
        if name not in done:
            done[name] = {
                "corruption": name,
                "ours": hits(model, pictures, labels, name, truncated if name == CUT else ours),
                "peer": hits(model, pictures, labels, name, theirs),
            }
            with given.results.open("a") as file:
                print(json.dumps(done[name]), file=file)
        print(row(done[name]), flush=True)


if __name__ == "__main__":
    main()
