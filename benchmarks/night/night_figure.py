"""Draw docs/night.svg from results/night.jsonl.

python benchmarks/night/night_figure.py
"""

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure
from night_tables import SETS, final_runs

FIGURE = Path(__file__).parents[2] / "docs/night.svg"
TITLES = ("Camera traps", "Street crops", "Objects", "Faces in shadow", "Traffic signs")
ARMS = {
    "script": ("Frozen DINOv2 with logistic regression", "#999999", "s"),
    "fine-tuning": ("Plain fine-tuning, same time", "#c8570a", "^"),
    "default": ("scotopic", "#0b6aa2", "o"),
}


def draw_figure() -> Figure:
    figure = Figure((6.4, 3), layout="constrained")
    axes = figure.subplots()
    for arm, (label, colour, marker) in ARMS.items():
        points = [
            (100 * run["night"], place)
            for place, name in enumerate(SETS)
            for run in final_runs(name, arm)
        ]
        axes.plot(*zip(*points, strict=True), marker, color=colour, label=label, alpha=0.8)
    axes.set_yticks(range(len(SETS)), TITLES)
    axes.set(xlabel="Accuracy on real night frames, %", xlim=(None, 100), ylim=(4.5, -0.5))
    axes.grid(axis="y", color="#e5e5e5")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=3, frameon=False, fontsize=8)
    return figure


if __name__ == "__main__":
    with matplotlib.rc_context({"svg.hashsalt": "scotopic"}):
        draw_figure().savefig(FIGURE, metadata={"Date": None, "Creator": None})
