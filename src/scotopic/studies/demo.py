"""The demo: a plain and a robust classifier on bundled images, and a denoised movie."""

import itertools
import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Literal

from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TimeElapsedColumn

from scotopic.api.train import train
from scotopic.evaluation.intervals import difference_over_seeds
from scotopic.messages import log
from scotopic.options.checks import Options
from scotopic.reports.pages import picture_at, write_page
from scotopic.reports.words import TwoArms
from scotopic.runs.files import FORMAT, write_json
from scotopic.runs.folder import REPORT, RESULTS, SAMPLES, SCORES, Run
from scotopic.runs.output import Output
from scotopic.runs.results import Results
from scotopic.runs.tensors import read_tensors
from scotopic.studies.demo_examples import SEVERITY, label_dark_examples, png_url
from scotopic.studies.demo_movie import DenoisingScores, denoise_simulated_movie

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
# Plain training has no exposure correction, like most classifiers. Giving the value also skips the
# trial run that would choose it.
_EXPOSURES: dict[str, Literal["none", "local"]] = {"erm": "none", "auto": "local"}
_STEPS = {
    "erm": "Training a plain classifier on daytime images of clothes",
    "auto": "Training the same network with scotopic's recipe for the night",
    "denoise": "Denoising a movie of flashing cells, without clean examples",
    "report": "Writing the report",
}
ARM_TITLES = {"erm": "plain training", "auto": "scotopic"}
MOVIE_TITLES = {
    "noisy": "noisy input",
    "blurred": "best Gaussian blur",
    "denoised": "scotopic",
    "truth": "truth",
}

_DESCRIPTION = (
    "The same small network was trained twice, for {epochs} epochs with one seed, on a sample of "
    "Fashion-MNIST (Xiao, Rasul and Vollgraf, Zalando; MIT licence). Plain training (erm) uses the "
    "images as they are. scotopic's recipe (auto) darkens and shifts them at random in each step, "
    "and corrects the exposure inside the model. The night is simulated in the same way in "
    "training and in the test, so expect a smaller gain with a real camera."
)


class DemoResults(TwoArms):
    """The contents of the demo's `results.json`."""

    format: int
    description: str
    arms: dict[str, Results]
    denoising: DenoisingScores


def demo(out: Path | None = None, *, overwrite: bool = False) -> tuple[Path, DemoResults]:
    """Train both classifiers, denoise a movie and write a report. Return its folder and results."""
    out = out or _unused_folder(reuse=overwrite)
    with Output(out, overwrite=overwrite) as output:
        output.create(replacing=(RESULTS, REPORT))
        runs = {}
        for method, exposure in _EXPOSURES.items():
            with _step(method):
                runs[method] = train(
                    SAMPLE,
                    output.path / method,
                    method=method,
                    exposure=exposure,
                    overwrite=True,
                    progress=False,
                    **OPTIONS,
                )
        with _step("denoise"):
            movie = denoise_simulated_movie()
        with _step("report"):
            results = _collect_results(runs, movie.scores)
            write_json(output.path / RESULTS, results)
            folders = {method: run.folder for method, run in runs.items()}
            write_page(
                output.path,
                "demo.html",
                comparison=results,
                samples=picture_at(folders["erm"] / SAMPLES),
                examples=label_dark_examples(SAMPLE, folders),
                frames=movie.brightest_frames(),
                arm_titles=ARM_TITLES,
                movie_titles=MOVIE_TITLES,
                png_url=png_url,
            )
    return output.path, results


def _collect_results(runs: Mapping[str, Run], denoising: DenoisingScores) -> DemoResults:
    """Gather all scores, with the paired difference of the classifiers at the worst severity."""
    group = str(SEVERITY)
    auto, erm = (read_tensors(runs[name].folder / SCORES, "")[0] for name in ("auto", "erm"))
    difference = difference_over_seeds(
        *(scores[f"groups/{group}"][None] for scores in (auto, erm)), same_images=True
    )
    return {
        "format": FORMAT,
        "description": _DESCRIPTION.format(**OPTIONS),
        "difference": {"arms": ["auto", "erm"], "group": group, **difference},
        "arms": {name: run.results for name, run in runs.items()},
        "denoising": denoising,
    }


@contextmanager
def _step(name: str) -> Iterator[None]:
    """Announce a step on standard error, and hide the routine notes that are logged during it.

    Warnings are still shown, and each run keeps its notes in its own report.
    """
    console, level = Console(stderr=True, markup=False, highlight=False), log.level
    console.print(f"[{list(_STEPS).index(name) + 1}/{len(_STEPS)}] {_STEPS[name]}", soft_wrap=True)
    columns = (SpinnerColumn("line"), TimeElapsedColumn())
    spinner = Progress(*columns, console=console, transient=True)
    spinner.add_task("", total=None)
    log.setLevel(max(level, logging.WARNING))
    try:
        with spinner if console.is_interactive else nullcontext():
            yield
    finally:
        log.setLevel(level)


def _unused_folder(*, reuse: bool) -> Path:
    """Return the default output folder, with a number added if it exists and `reuse` is off."""
    names = itertools.chain(["scotopic-demo"], (f"scotopic-demo-{n}" for n in itertools.count(2)))
    return next(Path(name) for name in names if reuse or not Path(name).exists())
