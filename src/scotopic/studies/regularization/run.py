"""Run the studies of adversarial regularization: `widths`, `networks` and `generalization`.

Each network is trained in three ways, called arms: with supervision alone, with the critic, and
with supervision alone at its own best learning rate.
"""

import json
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal, cast

from pydantic import Field

from scotopic.data.datasets.layouts import Data
from scotopic.devices.device import choose_device
from scotopic.errors import InputError, abbreviated_list, counted, suggest
from scotopic.methods.critic import Critic
from scotopic.methods.registry import defaults_of, options_of
from scotopic.options.checks import Options, validate_option, validate_options
from scotopic.options.train import COMMON_OPTIONS
from scotopic.reports.regularization import write_study_report
from scotopic.reports.regularization_results import RegularizationResults, StudyRow
from scotopic.runs.files import FORMAT, read_json, write_json
from scotopic.runs.folder import REPORT, RESULTS
from scotopic.runs.output import Output
from scotopic.studies.regularization.data import load_examples
from scotopic.studies.regularization.networks import DEEP_NETWORKS, TWO_LAYER
from scotopic.studies.regularization.outcome import summarise_trials
from scotopic.studies.regularization.trial import (
    PAPER_RATE,
    Examples,
    StoredTrial,
    Trial,
    run_trial,
)


@dataclass(frozen=True)
class Scale:
    """The size of a study: its training images per class (None for all), epochs and networks."""

    per_class: int | None
    epochs: int
    widths: tuple[int, ...]  # The numbers of hidden units of the two-layer networks.
    channels: int  # The width of the deep networks.


SCALES = {
    "small": Scale(100, 60, (8, 32, 128, 512), 16),
    "paper": Scale(None, 1000, tuple(2**power for power in range(3, 16)), 64),
}
# For each dataset, the training risk at which a network counts as converged.
TARGET_RISKS = {"mnist": 0.001, "cifar10": 0.02}

# The paper does not specify the critic's settings. These did best in
# `benchmarks/papers/critic_search.py`.
CRITIC = {
    **defaults_of(Critic),
    "critic_weight": 0.3,
    "balance": False,
    "critic_steps": 5,
    "critic_width": 32,
}

# The learning rates that the control arm tries after the paper's. Each sequence is followed for as
# long as the result improves. The low rate comes last, when a faster trial can cut it short.
_CANDIDATE_RATES = ((0.1, 0.3, 1.0, 3.0), (0.03,))
_PLAN = "plan.json"
_Plan = dict[str, int | str | Options]  # What a resumed study must share with the earlier one.
_Counts = Annotated[list[Annotated[int, Field(ge=1)]], Field(min_length=1)]
_Seeds = Annotated[list[Annotated[int, Field(ge=0)]], Field(min_length=1)]


def regularization_study(
    study: Literal["widths", "networks", "generalization"],
    sets: Mapping[str, Data],
    out: Path,
    *,
    scale: str = "small",
    seeds: Sequence[int] = (0, 1, 2),
    widths: Sequence[int] | None = None,
    networks: Sequence[str] = tuple(DEEP_NETWORKS),
    epochs: int | None = None,
    per_class: int | None = None,
    device: str = "auto",
    resume: bool = False,
    overwrite: bool = False,
    **critic: Any,
) -> RegularizationResults:
    """Train each network with and without the critic, write a report, and return the results.

    `sets` maps "mnist" or "cifar10" to its data, and `critic` overrides the critic's options. The
    study `networks` trains the deep `networks`. The studies `widths` and `generalization` both
    train two-layer networks of the given `widths`, so either can resume the other's folder.
    """
    for option, names, known in (
        ("--scale", [scale], SCALES),
        ("--networks", networks, DEEP_NETWORKS),
    ):
        if unknown := [name for name in names if name not in known]:
            raise InputError(f"{option} cannot be {unknown[0]!r}. {suggest(unknown[0], known)}")
    settings = replace(
        SCALES[scale],
        **validate_options({"epochs": epochs, "per_class": per_class}, COMMON_OPTIONS),
    )
    seeds = list(dict.fromkeys(validate_option("seeds", _Seeds, list(seeds))))
    widths = sorted(set(validate_option("widths", _Counts, list(widths or settings.widths))))
    critic, device = CRITIC | validate_options(critic, options_of(Critic)), choose_device(device)
    shapes = (
        [(name, settings.channels) for name in networks]
        if study == "networks"
        else [(TWO_LAYER, width) for width in widths]
    )
    with Output(out, overwrite=overwrite, resume=resume) as output:
        examples = {
            name: load_examples(data, settings.per_class, device) for name, data in sets.items()
        }
        plan: _Plan = {"epochs": settings.epochs, "critic": critic, "first seed": seeds[0]}
        plan |= {f"{name} images": fingerprint for name, (_, _, fingerprint) in examples.items()}
        if resume and output.found:
            plan = _merge_with_stored_plan(output.path, plan)
        stale = [f"trials/{file.name}" for file in output.path.glob("trials/*")]
        output.create(replacing=(RESULTS, REPORT, *stale) if overwrite else ())
        (output.path / "trials").mkdir(exist_ok=True)
        write_json(output.path / _PLAN, {"format": FORMAT, **plan})
        rows: list[StudyRow] = []
        for name, (train, test, _) in examples.items():
            for network, width in shapes:
                baseline = Trial(
                    network, width, PAPER_RATE, None, seeds[0], settings.epochs, TARGET_RISKS[name]
                )
                arms = TrialRunner(output.path / "trials", name, train, test).run_arms(
                    baseline, critic, seeds
                )
                rows.append(
                    {"set": name, "images": len(train[0]), **summarise_trials(baseline, arms)}
                )
        results: RegularizationResults = {
            "format": FORMAT,
            "study": study,
            "scale": scale,
            "seeds": seeds,
            "epochs": settings.epochs,
            "critic": critic,
            "rows": rows,
        }
        write_json(output.path / RESULTS, results)
        write_study_report(output.path)
    return results


def _merge_with_stored_plan(folder: Path, plan: _Plan) -> _Plan:
    """Merge `plan` into the plan stored in `folder`, and return the result.

    Datasets, networks and seeds may be added, but a changed setting raises an `InputError`.
    """
    try:
        earlier = read_json(folder / _PLAN)
    except (OSError, AttributeError, json.JSONDecodeError):
        earlier = {}
    if "critic" not in earlier:
        raise InputError(f"{folder} holds no study of this kind to resume. Choose another --out.")
    if changed := [name for name, value in plan.items() if earlier.get(name, value) != value]:
        raise InputError(
            f"Cannot resume {folder}: these settings differ from those in its {_PLAN}: "
            f"{abbreviated_list(changed)}. "
            "Give the same options again, or start afresh with --overwrite."
        )
    return earlier | plan


@dataclass(frozen=True)
class TrialRunner:
    """Runs trials on one dataset, and stores each result in `folder` so that it runs only once."""

    folder: Path
    dataset_name: str
    train: Examples
    test: Examples

    def run_arms(
        self, baseline: Trial, critic: Options, seeds: Sequence[int]
    ) -> dict[str, list[StoredTrial]]:
        """Run the three arms with each seed, and return their results by the arm's name."""
        arms = {
            "supervised": baseline,
            "critic": replace(baseline, critic=critic),
            "best rate": replace(baseline, rate=self.best_rate(baseline)),
        }
        return {
            arm: [self.run_or_load(replace(setup, seed=seed)) for seed in seeds]
            for arm, setup in arms.items()
        }

    def best_rate(self, baseline: Trial) -> float:
        """Search for the learning rate that trains `baseline` fastest, as judged by `_rank`.

        A trial stops once it has had as many epochs as the best so far, since it can no longer win.
        """
        best = self.run_or_load(baseline)
        for rates in _CANDIDATE_RATES:
            for rate in rates:
                epochs = baseline.epochs if best["diverged"] else len(best["curves"]["risk"])
                trial = self.run_or_load(replace(baseline, rate=rate, epochs=epochs))
                if _rank(trial, baseline) >= _rank(best, baseline):
                    break
                best = trial
        return best["rate"]

    def run_or_load(self, trial: Trial) -> StoredTrial:
        """Return the stored result of `trial`, running the trial first if there is none."""
        arm = "critic" if trial.critic else f"rate-{trial.rate:g}"
        file = (
            self.folder
            / f"{self.dataset_name}-{trial.network}-{trial.width}-{arm}-seed-{trial.seed}.json"
        )
        if not file.exists():
            checkpoint = file.with_suffix(".safetensors")
            result = run_trial(trial, self.train, self.test, checkpoint)
            write_json(file, {"format": FORMAT, "rate": trial.rate, **result})
            checkpoint.unlink(missing_ok=True)
            risks = result["curves"]["risk"]
            state = "diverged" if result["diverged"] else f"risk {risks[-1]:.4f}"
            print(
                f"{file.stem}: {state} after {counted(len(risks), 'epoch')}",
                file=sys.stderr,
                flush=True,
            )
        return cast(StoredTrial, read_json(file))


def _rank(result: StoredTrial, trial: Trial) -> tuple[float, ...]:
    """Return a sort key that puts the best result first.

    Trials that converged come first, by their number of epochs. The others follow by their lowest
    risk, and those that diverged come last.
    """
    risks = result["curves"]["risk"]
    if result["diverged"]:
        return (2,)
    return (0, len(risks), risks[-1]) if risks[-1] <= trial.target_risk else (1, min(risks))
