"""The files of a comparison: its tables in three formats, its report and its results."""

from collections.abc import Iterator
from pathlib import Path

from scotopic.reports.markup import latex_table, markdown_table, markdown_text
from scotopic.reports.metrics import metric_of
from scotopic.reports.pages import write_page
from scotopic.reports.standings import score_rows, unfinished, verdict
from scotopic.reports.words import Results
from scotopic.runs.files import as_text, write_atomically, write_csv, write_json
from scotopic.runs.folder import RESULTS

TABLES = CSV, MARKDOWN, LATEX = ("table.csv", "table.md", "table.tex")
CSV_HEADER = (
    *("test", "arm", "method", "degrade", "status", "group"),
    *("mean", "deviation", "seeds", "train_seconds"),
)


def write_comparison_files(folder: Path, results: Results) -> None:
    markdown, latex, metric = [], [], metric_of(results)
    for test in results["tests"]:
        title = (
            f"{test}: {metric.name} in {metric.unit}, "
            f"mean ± deviation over seeds {results['seeds']}"
        )
        rows, sentence = score_rows(results, test), markdown_text(verdict(results, test))
        markdown += [f"## {markdown_text(title)}\n", markdown_table(rows), f"{sentence}\n"]
        latex.append(latex_table(rows, f"{title}. Needs booktabs.".replace("±", "+-")))
    write_atomically(folder / MARKDOWN, "\n".join(markdown))
    write_atomically(folder / LATEX, "\n".join(latex))
    write_csv(folder / CSV, [CSV_HEADER, *csv_rows(results)])
    write_page(folder, "compare.html", results=results)
    write_json(folder / RESULTS, results)


def csv_rows(results: Results) -> Iterator[list[object]]:
    """One for each test set, arm and group, with accuracy from 0 to 1, or PSNR in dB."""
    for test, table in results["tests"].items():
        for name, arm in results["arms"].items():
            options = arm["options"]
            start = [as_text(test), as_text(name), options["method"], options["degrade"]]
            groups = table["rows"][name]["groups"] if name in table["rows"] else {"": {}}
            status = (
                unfinished(arm) if "" in groups and arm["status"] == "finished" else arm["status"]
            )
            for group, one in groups.items():
                figures = [one.get("mean"), one.get("deviation"), len(results["seeds"])]
                yield [*start, status, as_text(group), *figures, arm["train_seconds"]]
