"""Draw docs/severities.svg from results/protocol.jsonl.

python benchmarks/papers/protocol_figure.py
"""

from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from protocol_arms import EXPERIMENTS
from protocol_rows import Rows

FIGURE = Path(__file__).parents[2] / "docs/severities.svg"
# Each arm's title and colour, and how far its title is lifted clear of its neighbour's.
ARMS = {
    "auto": ("auto", "#0b6aa2", 0.7),
    "strong-baseline": ("Tuned ERM, fresh noise", "#2a8a62", -0.7),
    "sharpdro": ("SharpDRO", "#c8570a", 0),
    "erm": ("Plain ERM", "#555555", 0),
}


def main() -> None:
    figure = Figure((6.4, 3), layout="constrained")
    axes, severities = figure.subplots(), range(6)
    for arm, (title, colour, lift) in ARMS.items():
        scores = np.array([run["test"] for run in Rows().final(EXPERIMENTS["recipe"], arm)])
        axes.fill_between(severities, scores.min(0), scores.max(0), color=colour, alpha=0.15, lw=0)
        axes.plot(severities, scores.mean(0), "o-", color=colour, markersize=4)
        axes.text(5.1, scores.mean(0)[-1] + lift, title, color=colour, va="center")
    axes.set_xticks(severities, ["0\nas given", *"1234", "5\ndarkest"])
    axes.set(xlabel="Severity of shot noise", ylabel="Test accuracy, %", xlim=(-0.1, 5.05))
    axes.spines[["top", "right"]].set_visible(False)
    with matplotlib.rc_context({"svg.hashsalt": "scotopic"}):
        figure.savefig(FIGURE, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
