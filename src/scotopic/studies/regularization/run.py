"""Three arms for each network: supervised, with the critic, and supervised at its own best rate."""

import json
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal, cast

from pydantic import Field

from scotopic.data.datasets.layouts import Data
from scotopic.devices.device import choose_device
from scotopic.errors import InputError, some, suggest
from scotopic.methods.critic import Critic
from scotopic.methods.registry import defaults_of, options_of
from scotopic.options.checks import Options, all_checked, checked
from scotopic.options.train import COMMON_OPTIONS
from scotopic.reports.regularization import write_study_report
from scotopic.reports.regularization_results import RegularizationResults, StudyRow
from scotopic.runs.files import FORMAT, read_json, write_json
from scotopic.runs.folder import REPORT, RESULTS
from scotopic.runs.output import Output
from scotopic.studies.regularization.data import examples_of
from scotopic.studies.regularization.networks import DEEP, TWO_LAYER
from scotopic.studies.regularization.outcome import outcome_of
from scotopic.studies.regularization.trial import (
    PAPER_RATE,
    Examples,
    StoredTrial,
    Trial,
    run_trial,
)


@dataclass(frozen=True)
class Scale:
    per_class: int | None
    epochs: int
    widths: tuple[int, ...]  # Of the two-layer networks.
    channels: int  # Of the deep ones.


SCALES = {
    "small": Scale(100, 60, (8, 32, 128, 512), 16),
    "paper": Scale(None, 1000, tuple(2**power for power in range(3, 16)), 64),
}
ENOUGH = {"mnist": 0.001, "cifar10": 0.02}

# The paper leaves the critic open. This one did best in `benchmarks/critic_search.py`.
CRITIC = {
    **defaults_of(Critic),
    "critic_weight": 0.3,
    "balance": False,
    "critic_steps": 5,
    "critic_width": 32,
}

_RATES = (0.03, 0.1, 0.3, 1.0, 3.0)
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
    networks: Sequence[str] = tuple(DEEP),
    epochs: int | None = None,
    per_class: int | None = None,
    device: str = "auto",
    resume: bool = False,
    overwrite: bool = False,
    **critic: Any,
) -> RegularizationResults:
    """Train each network with and without the critic, and write the results and the report.

    `widths` and `generalization` have the same trials, so one may resume the other's folder.
    """
    for option, given, known in (("--scale", [scale], SCALES), ("--networks", networks, DEEP)):
        if odd := [name for name in given if name not in known]:
            raise InputError(f"{option} cannot be {odd[0]!r}. {suggest(odd[0], known)}")
    sized = replace(
        SCALES[scale], **all_checked({"epochs": epochs, "per_class": per_class}, COMMON_OPTIONS)
    )
    seeds = list(dict.fromkeys(checked("seeds", _Seeds, list(seeds))))
    widths = sorted(set(checked("widths", _Counts, list(widths or sized.widths))))
    critic, device = CRITIC | all_checked(critic, options_of(Critic)), choose_device(device)
    shapes = (
        [(name, sized.channels) for name in networks]
        if study == "networks"
        else [(TWO_LAYER, width) for width in widths]
    )
    with Output(out, overwrite=overwrite, resume=resume) as output:
        read = {name: examples_of(data, sized.per_class, device) for name, data in sets.items()}
        plan: _Plan = {"epochs": sized.epochs, "critic": critic, "first seed": seeds[0]}
        plan |= {f"{name} images": mark for name, (_, _, mark) in read.items()}
        if resume and output.found:
            plan = _continued(output.path, plan)
        stale = [f"trials/{file.name}" for file in output.path.glob("trials/*")]
        output.create(replacing=(RESULTS, REPORT, *stale) if overwrite else ())
        (output.path / "trials").mkdir(exist_ok=True)
        write_json(output.path / _PLAN, {"format": FORMAT, **plan})
        rows: list[StudyRow] = []
        for name, (train, test, _) in read.items():
            for network, width in shapes:
                usual = Trial(
                    network, width, PAPER_RATE, None, seeds[0], sized.epochs, ENOUGH[name]
                )
                arms = _Trials(output.path / "trials", name, train, test).arms(usual, critic, seeds)
                rows.append({"set": name, "images": len(train[0]), **outcome_of(usual, arms)})
        results: RegularizationResults = {
            "format": FORMAT,
            "study": study,
            "scale": scale,
            "seeds": seeds,
            "epochs": sized.epochs,
            "critic": critic,
            "rows": rows,
        }
        write_json(output.path / RESULTS, results)
        write_study_report(output.path)
    return results


def _continued(folder: Path, plan: _Plan) -> _Plan:
    """Merge `plan` into the one stored in `folder`. Sets, networks and seeds may be added."""
    try:
        earlier = read_json(folder / _PLAN)
    except (OSError, AttributeError, json.JSONDecodeError):
        earlier = {}
    if "critic" not in earlier:
        raise InputError(f"{folder} holds no study of this kind to resume. Choose another --out.")
    if changed := [name for name, value in plan.items() if earlier.get(name, value) != value]:
        raise InputError(
            f"Cannot resume {folder}: it was run with other {some(changed)} (see its {_PLAN}). "
            "Give the same options again, or start anew."
        )
    return earlier | plan


@dataclass(frozen=True)
class _Trials:
    folder: Path
    data: str
    train: Examples
    test: Examples

    def arms(
        self, usual: Trial, critic: Options, seeds: Sequence[int]
    ) -> dict[str, list[StoredTrial]]:
        """Run the three arms with each seed.

        The best rate is the first seed's fastest; if none converges, it is that of least risk.
        """
        best = self._ended(usual)
        for rate in _RATES:
            trial = self._ended(replace(usual, rate=rate))
            if _rank(trial, usual) >= _rank(best, usual):
                break
            best = trial
        arms = {
            "supervised": usual,
            "critic": replace(usual, critic=critic),
            "best rate": replace(usual, rate=best["rate"]),
        }
        return {
            arm: [self._ended(replace(setup, seed=seed)) for seed in seeds]
            for arm, setup in arms.items()
        }

    def _ended(self, trial: Trial) -> StoredTrial:
        arm = "critic" if trial.critic else f"rate-{trial.rate:g}"
        file = (
            self.folder / f"{self.data}-{trial.network}-{trial.width}-{arm}-seed-{trial.seed}.json"
        )
        if not file.exists():
            checkpoint = file.with_suffix(".safetensors")
            ending = run_trial(trial, self.train, self.test, checkpoint)
            write_json(file, {"format": FORMAT, "rate": trial.rate, **ending})
            checkpoint.unlink(missing_ok=True)
            risks = ending["curves"]["risk"]
            state = "diverged" if ending["diverged"] else f"risk {risks[-1]:.4f}"
            print(f"{file.stem}: {state} after {len(risks)} epochs", file=sys.stderr, flush=True)
        return cast(StoredTrial, read_json(file))


def _rank(ending: StoredTrial, trial: Trial) -> tuple[float, ...]:
    risks = ending["curves"]["risk"]
    if ending["diverged"]:
        return (2,)
    return (0, len(risks), risks[-1]) if risks[-1] <= trial.enough else (1, min(risks))
