"""Read and write the results of `protocol.py`, with one line of JSON for each run."""

import json
from dataclasses import dataclass
from pathlib import Path

from protocol_arms import SEARCHES, Experiment, Options

STORED = Path(__file__).parents[1] / "results" / "protocol.jsonl"


@dataclass(frozen=True)
class Rows:
    """The stored runs. The file is read on every call, because other processes may add to it."""

    path: Path = STORED

    def add(self, row: Options) -> None:
        with self.path.open("a", encoding="utf-8") as file:
            print(json.dumps(row), file=file)

    def of(self, setting: str, arm: str) -> list[Options]:
        rows = map(json.loads, self.path.read_bytes().splitlines() if self.path.exists() else [])
        return [row for row in rows if (row["setting"], row["arm"]) == (setting, arm)]

    def chosen(self, experiment: Experiment, arm: str) -> Options | None:
        """Return the options of the best trial, or None if some trials have not run yet."""
        trials = SEARCHES.get(arm)
        if not trials:
            return {}
        rows = [row for row in self.of(experiment.searched_on, arm) if row["seed"] == 0]
        scores = {json.dumps(row["trial"]): min(row["val"]) for row in rows}
        if any(json.dumps(trial) not in scores for trial in trials):
            return None
        return max(trials, key=lambda trial: scores[json.dumps(trial)])

    def final(self, experiment: Experiment, arm: str) -> list[Options]:
        """Return one row for each seed of the chosen trial."""
        trial = self.chosen(experiment, arm)
        return [row for row in self.of(experiment.setting, arm) if row["trial"] == trial]
