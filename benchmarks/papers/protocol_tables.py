"""Write the tables of the papers' experiments into the documentation, from the stored runs.

    python benchmarks/papers/protocol_tables.py

Each table follows a comment `<!-- table: NAME -->` and an empty line. A test fails while a table
differs from the stored runs.
"""

import csv
import json
import re
from collections.abc import Callable, Iterable, Sequence
from importlib.resources import files
from pathlib import Path
from statistics import fmean, median, stdev

from protocol_arms import EXPERIMENTS, ON_FAST, Experiment, Options
from protocol_rows import Rows

from scotopic.options.checks import flag
from scotopic.studies.regularization.networks import DEEP_NETWORKS
from scotopic.studies.regularization.run import TARGET_RISKS

ROOT = Path(__file__).parents[2]
PAGES = [*ROOT.glob("docs/**/*.md"), *ROOT.glob("benchmarks/**/*.md")]

Column = Callable[[list[Options]], str]

_RECIPE = {
    "erm": "`erm`, 15 epochs",
    "erm+degrade": "`--degrade`",
    "strong-baseline": "Shifts, a rate of 0.1 and 26 epochs: the strong baseline",
    "auto": "`--tilt 0.15`: `auto`",
    "sharpdro": "For comparison: `sharpdro`, 15 epochs",
}
_PAPER_DATA = {"cifar100": "cifar100", "tiny_imagenet": "imagenet30"}
_ESTIMATE = ("low", "value", "high")
_TITLES = {
    "erm-twice-the-rate": "erm --lr 0.06",
    "late-sharpdro": "sharpdro --ascent-start 0.75",
    "auto": "auto --model small --epochs 26",
    "auto-15": "auto --model small",
    "auto-15-undegraded": "auto --model small --no-degrade",
    "strong-baseline": "erm --degrade --shift 0.0625 --lr 0.1 --epochs 26",
}


def spread(values: Sequence[float], digits: int = 1) -> str:
    deviation = f" ± {stdev(values):.{digits}f}" if values[1:] else ""
    return f"{fmean(values):.{digits}f}{deviation}" if values else ""


def score(severity: int, part: str = "test") -> Column:
    return lambda runs: spread([run[part][severity] for run in runs])


def seeds(runs: list[Options]) -> str:
    return str(len(runs))


def title(arm: str, trial: Options) -> str:
    if arm in ON_FAST:
        trial = ON_FAST[arm] | trial
        arm = trial.pop("method")
    name = _TITLES.get(arm, arm).replace("+", " --").replace("-probe", " --adversary probe")
    return f"`{' '.join([name, *(f'{flag(option)} {v:g}' for option, v in trial.items())])}`"


def table(header: Iterable[str], lines: Iterable[Iterable[str]]) -> str:
    first, *rest = (f"| {' | '.join(line)} |" for line in (header, *lines))
    return "\n".join([first, "|---" + "|--:" * (first.count("|") - 2) + "|", *rest])


def by_arm(
    rows: Rows, experiment: Experiment, columns: dict[str, Column], titles: Options | None = None
) -> str:
    """Make a table with one row for each arm that has run, marking those that diverged."""
    lines = []
    for arm in titles or experiment.arms:
        if runs := rows.final(experiment, arm):
            diverged = any("diverged" in run for run in runs)
            cells = ["diverged" if diverged else column(runs) for column in columns.values()]
            lines.append([titles[arm] if titles else title(arm, runs[0]["trial"]), *cells])
    return table(["", *columns], lines)


def by_severity(rows: Rows, experiment: Experiment, part: str = "test") -> str:
    scores = {"Severity " * (n == 0) + str(n): score(n, part) for n in range(6)}
    return by_arm(rows, experiment, {"Seeds": seeds, **scores})


def ends() -> dict[str, Column]:
    return {"Seeds": seeds, "Severity 0": score(0), "Severity 5": score(5)}


def recipe(rows: Rows) -> str:
    def seconds(runs: list[Options]) -> str:
        """Return the median time of the bfloat16 runs, which all come from one machine."""
        return f"{median(r['cpu_seconds'] for r in runs if r['precision'] == 'bfloat16'):.0f}"

    return by_arm(rows, EXPERIMENTS["recipe"], ends() | {"Seconds": seconds}, _RECIPE)


def adversary(rows: Rows) -> str:
    def heaviest(runs: list[Options]) -> str:
        weights = [run["group_weights"] for run in runs]
        return " or ".join(sorted({str(row.index(max(row))) for row in weights}))

    columns: dict[str, Column] = {
        "Severity 5, validation": score(5, "val"),
        "Weight on severity 5": lambda runs: f"{fmean(r['group_weights'][5] for r in runs):.2f}",
        "Severity with the most weight": heaviest,
    }
    return by_arm(rows, EXPERIMENTS["adversary"], ends() | columns)


def overfitting(rows: Rows) -> str:
    def loss(runs: list[Options]) -> str:
        return f"{fmean(run['last_train_loss'] for run in runs):.2f}"

    return by_arm(rows, EXPERIMENTS["long"], ends() | {"Last training loss": loss})


def unseen(rows: Rows) -> str:
    experiment = EXPERIMENTS["fashion"]
    arms = {arm: runs for arm in experiment.arms if (runs := rows.final(experiment, arm))}
    cases = [("Nothing", score(0))] + [
        (f"`{'shot_noise' if part == 'test' else part}`, severity {n}", score(n, part))
        for part in ("test", *experiment.unseen)
        for n in (1, 5)
    ]
    header = ["Tested under", *(title(arm, {}) for arm in arms)]
    return table(header, ([name, *map(column, arms.values())] for name, column in cases))


def beside_the_paper(rows: Rows, name: str) -> str:
    text = files("scotopic.studies").joinpath("sharpdro_paper.csv").read_text("utf-8")
    experiment = EXPERIMENTS[name]
    lines = by_severity(rows, experiment).splitlines()
    in_the_paper = _PAPER_DATA.get(name.removeprefix("fast_"), "cifar10")
    wanted = in_the_paper, experiment.options["corruption"]
    methods = [arm.removeprefix("fast:") for arm in experiment.arms]
    for data, corruption, method, *scores in csv.reader(text.splitlines()):
        if (data, corruption) == wanted and method in methods:
            lines.append(f"| The paper's `{method}` | | {' | '.join(scores)} |")
    return "\n".join(lines)


def stored(name: str) -> list[Options]:
    lines = (ROOT / "benchmarks" / "results" / f"{name}.jsonl").read_bytes().splitlines()
    return [json.loads(line) for line in lines]


def minutes() -> str:
    rows, lines = stored("minutes"), []
    for name in dict.fromkeys(row["name"] for row in rows):
        runs = [row for row in rows if row["name"] == name]
        steps, whole, paper = (
            fmean(run[key] for run in runs) for key in ("steps", "seconds", "paper_seconds")
        )
        cells = [column(runs) for column in ends().values()]
        cells += [f"{whole:,.0f}", f"1/{paper / whole:,.0f}", f"{1 - steps / whole:.0%}"]
        lines.append([f"{name}: `{runs[0]['model']}`, {runs[0]['epochs']} epochs", *cells])
    return table(
        ["", *ends(), "Seconds", "Share of the paper's time", "Time outside the steps"], lines
    )


def regime(name: str) -> str:
    """Make the table of one regime. Tuned ERM is the arm of ERM that did best on validation."""
    (row,) = (row for row in stored("regimes") if row["regime"] == name)
    chosen = {arm: next(t for t in trials if t["chosen"]) for arm, trials in row["trials"].items()}
    tuned = max((arm for arm in chosen if arm.endswith("erm")), key=lambda arm: chosen[arm]["val"])
    leads = {tuned: "The baseline"}
    for difference in row["differences"]:
        (ahead, behind), ends = difference["arms"], [difference[end] for end in _ESTIMATE]
        for arm, other, sign in ((ahead, behind, 100), (behind, ahead, -100)):
            if other == tuned:
                low, lead, high = sorted(sign * end for end in ends)
                leads[arm] = f"{lead:+.1f} ({low:+.1f} to {high:+.1f})".replace("-", "−")
    lines = []
    for arm in sorted(chosen, key=lambda arm: not arm.endswith("erm")):
        scores = row["scores"][arm]
        cells = [spread([100 * v for v in scores[key]["values"]]) for key in ("mean", "worst")]
        cost = str(row["epochs"][arm]), f"{row['seconds'][arm]:.0f}"
        lines.append([title("erm" if arm.endswith("erm") else arm, {}), *cost, *cells, leads[arm]])
    return table(["", "Epochs", "Seconds", "Mean", "Worst group", "Lead over tuned ERM"], lines)


def all_mnist() -> str:
    lines = []
    for row in stored("all_mnist"):
        epochs, risk = len(row["risks"]), min(row["risks"])
        with_critic = {"supervised": 0, "critic": 1}.get(row["arm"])
        paper = DEEP_NETWORKS[row["network"]].paper_epochs
        over = "Over " * (risk > TARGET_RISKS["mnist"])
        cells = [f"{over}{epochs:,}", f"{over}{row['seconds']:,}", f"{risk:.4f}"]
        lines.append(
            [
                f"{row['network']}, {row['arm']}",
                f"{row['rate']:g}",
                "" if with_critic is None else str(paper[with_critic]),
                *cells,
                f"{100 * row['test_error']:.2f}",
            ]
        )
    header = ["Rate", "The paper's epochs", "Epochs", "Seconds", "Lowest loss", "Test error, %"]
    return table(["", *header], lines)


def named(rows: Rows, name: str) -> str:
    if name == "all_mnist":
        return all_mnist()
    if name == "minutes":
        return minutes()
    if name.startswith("regime_"):
        return regime(name.removeprefix("regime_").replace("_", "-"))
    if name.startswith(("cifar", "fast_", "tenth")):
        return beside_the_paper(rows, name)
    if name == "short":
        return by_arm(rows, EXPERIMENTS[name], ends())
    own = {"recipe": recipe, "adversary": adversary, "fashion": unseen, "long": overfitting}
    return own[name](rows) if name in own else by_severity(rows, EXPERIMENTS[name])


def page(path: Path) -> str:
    return re.sub(
        r"(<!-- table: (?!night_)(\w+) -->\n\n)(\|.*\n)+",
        lambda found: f"{found[1]}{named(Rows(), found[2])}\n",
        path.read_text("utf-8"),
    )


if __name__ == "__main__":
    for path in PAGES:
        if (text := page(path)) != path.read_text("utf-8"):
            path.write_text(text, "utf-8")
