"""Write the tables and the report of a comparison, or of a study that repeats a paper's."""

from collections.abc import Iterator
from pathlib import Path

from scotopic.reports.comparison_results import ComparisonResults, ComparisonStudy, StudyPart
from scotopic.reports.markup import latex_table, markdown_table, markdown_text
from scotopic.reports.metrics import metric_of
from scotopic.reports.pages import write_page
from scotopic.reports.standings import score_rows, unfinished, verdict
from scotopic.runs.files import write_atomically, write_csv, write_json
from scotopic.runs.folder import RESULTS

TABLES = CSV, MARKDOWN, LATEX = ("table.csv", "table.md", "table.tex")
CSV_HEADER = (
    *("test", "arm", "method", "degrade", "status", "group"),
    *("mean", "deviation", "seeds", "train_seconds"),
)


def write_comparison_files(folder: Path, results: ComparisonResults) -> None:
    """Write a comparison's results as JSON, as Markdown, LaTeX and CSV tables, and as HTML."""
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


def csv_rows(results: ComparisonResults) -> Iterator[list[object]]:
    """Yield a row for each test set, arm and group, with accuracy from 0 to 1, or PSNR in dB."""
    for test, table in results["tests"].items():
        for name, arm in results["arms"].items():
            options = arm["options"]
            start = [test, name, options["method"], options["degrade"]]
            ending = [len(results["seeds"]), arm["train_seconds"]]
            if name not in table["rows"]:
                status = unfinished(arm) if arm["status"] == "finished" else arm["status"]
                yield [*start, status, "", None, None, *ending]
                continue
            for group, scores in table["rows"][name]["groups"].items():
                yield [*start, arm["status"], group, scores["mean"], scores["deviation"], *ending]


def beside_the_paper(part: StudyPart) -> list[list[str]]:
    """Return a comparison's table as rows of text, with the paper's published scores added.

    A method's published row follows its measured one, if the paper has it for the same groups.
    """
    header, *measured = score_rows(part["comparison"], "test")
    rows = [header]
    source = f"in the paper on {part['paper_data']}" if "paper_data" in part else "in the paper"
    for name, row in zip(part["comparison"]["arms"], measured, strict=True):
        rows.append(row)
        if (scores := part["paper"].get(name)) and len(header) == len(scores) + 4:
            figures = (*scores, min(scores), sum(scores) / len(scores))
            rows.append([f"{name}, {source}", *(f"{figure:.1f}" for figure in figures), ""])
    return rows


def write_study_files(folder: Path, study: ComparisonStudy) -> None:
    """Write a study's results as JSON, as Markdown, LaTeX and CSV tables, and as HTML."""
    markdown, latex = [], []
    lines: list[list[object]] = [[*CSV_HEADER, "paper"]]
    for part in study["parts"]:
        rows, title = beside_the_paper(part), f"{part['folder']}, at the {study['scale']} scale"
        sentence = verdict(part["comparison"], "test")
        markdown += [f"## {title}\n", markdown_table(rows), f"{sentence}\n"]
        latex.append(latex_table(rows, f"{title}. Needs booktabs."))
        for _, *cells in csv_rows(part["comparison"]):
            scores, group = part["paper"].get(str(cells[0])), str(cells[4])
            paper = round(scores[int(group)] / 100, 3) if scores and group.isdigit() else None
            lines.append([part["folder"], *cells, paper])
    write_atomically(folder / MARKDOWN, "\n".join(markdown))
    write_atomically(folder / LATEX, "\n".join(latex))
    write_csv(folder / CSV, lines)
    write_page(folder, "study.html", study=study, beside_the_paper=beside_the_paper)
    write_json(folder / RESULTS, study)
