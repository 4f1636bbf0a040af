"""The demo: plain training against `auto`, on a bundled sample of Fashion-MNIST."""

import itertools
from pathlib import Path
from typing import Literal

from scotopic.api.train import train
from scotopic.evaluation.intervals import difference_over_seeds
from scotopic.options.checks import Options
from scotopic.reports.pages import picture_at, write_page
from scotopic.reports.words import TwoArms
from scotopic.runs.files import FORMAT, write_json
from scotopic.runs.folder import REPORT, RESULTS, SAMPLES, SCORES
from scotopic.runs.output import Output
from scotopic.runs.results import Results
from scotopic.runs.tensors import read_tensors

SAMPLE = Path(__file__).with_name("sample") / "fashion-mnist.npz"

# Both arms get the same options, so that neither has the better schedule or rate.
OPTIONS: Options = {
    "model": "small",
    "flip": False,
    "epochs": 6,
    "batch_size": 100,
    "schedule": "cosine",
    "lr": 0.1,
    "seed": 0,
}
# Stated, so that no trial takes up the demo's time. The first is a classifier as most are made.
_EXPOSURES: dict[str, Literal["none", "local"]] = {"erm": "none", "auto": "local"}

_DESCRIPTION = (
    "This is a forecast: the night is simulated, since no real dark frames come with scotopic. "
    "Two models, each trained for {epochs} epochs with one seed on a sample of Fashion-MNIST "
    "(Xiao, Rasul and Vollgraf, Zalando; MIT licence). erm sees the images as given. auto darkens "
    "them afresh at each step, shifts them, and evens out their light inside the model, in about "
    "the same time. Any method can have that: --degrade --exposure local."
)


class DemoResults(TwoArms):
    """What the demo's `results.json` holds, in place of a single run's results."""

    format: int
    description: str
    arms: dict[str, Results]


def demo(out: Path | None = None, *, overwrite: bool = False) -> tuple[Path, DemoResults]:
    """Train both arms and write the report that compares them. Return its folder and results."""
    out = out or _unused_folder(reuse=overwrite)
    with Output(out, overwrite=overwrite) as output:
        output.create(replacing=(RESULTS, REPORT))
        runs = {
            method: train(
                SAMPLE,
                output.path / method,
                method=method,
                exposure=exposure,
                overwrite=True,
                **OPTIONS,
            )
            for method, exposure in _EXPOSURES.items()
        }
        arms = {name: run.results for name, run in runs.items()}
        auto, erm = (read_tensors(runs[name].folder / SCORES, "")[0] for name in ("auto", "erm"))
        difference = difference_over_seeds(
            *(scores["groups/5"][None] for scores in (auto, erm)), same_images=True
        )
        comparison: DemoResults = {
            "format": FORMAT,
            "description": _DESCRIPTION.format(**OPTIONS),
            "difference": {"arms": ["auto", "erm"], "group": "5", **difference},
            "arms": arms,
        }
        write_json(output.path / RESULTS, comparison)
        samples = picture_at(runs["erm"].folder / SAMPLES)
        write_page(output.path, "demo.html", comparison=comparison, samples=samples)
    return output.path, comparison


def _unused_folder(*, reuse: bool) -> Path:
    names = itertools.chain(["scotopic-demo"], (f"scotopic-demo-{n}" for n in itertools.count(2)))
    return next(Path(name) for name in names if reuse or not Path(name).exists())
