"""The files of a study: each of its comparisons, with the paper's rows under ours."""

from pathlib import Path

from scotopic.reports.comparison import CSV, CSV_HEADER, LATEX, MARKDOWN, csv_rows
from scotopic.reports.markup import latex_table, markdown_table
from scotopic.reports.pages import write_page
from scotopic.reports.standings import score_rows, verdict
from scotopic.reports.words import Results
from scotopic.runs.files import write_atomically, write_csv, write_json
from scotopic.runs.folder import RESULTS


def beside_the_paper(part: Results) -> list[list[str]]:
    header, *ours = score_rows(part["comparison"], "test")
    rows = [header]
    for name, row in zip(part["comparison"]["arms"], ours, strict=True):
        rows.append(row)
        if (scores := part["paper"].get(name)) and len(header) == len(scores) + 4:
            figures = (*scores, min(scores), sum(scores) / len(scores))
            rows.append([f"{name}, in the paper", *(f"{one:.1f}" for one in figures), ""])
    return rows


def write_study_files(folder: Path, study: Results) -> None:
    markdown, latex = [], []
    lines: list[list[object]] = [[*CSV_HEADER, "paper"]]
    for part in study["parts"]:
        rows, title = beside_the_paper(part), f"{part['folder']}, at the {study['scale']} scale"
        sentence = verdict(part["comparison"], "test")
        markdown += [f"## {title}\n", markdown_table(rows), f"{sentence}\n"]
        latex.append(latex_table(rows, f"{title}. Needs booktabs."))
        for _, *cells in csv_rows(part["comparison"]):
            scores, group = part["paper"].get(cells[0]), str(cells[4])
            paper = round(scores[int(group)] / 100, 3) if scores and group.isdigit() else None
            lines.append([part["folder"], *cells, paper])
    write_atomically(folder / MARKDOWN, "\n".join(markdown))
    write_atomically(folder / LATEX, "\n".join(latex))
    write_csv(folder / CSV, lines)
    write_page(folder, "study.html", study=study, beside_the_paper=beside_the_paper)
    write_json(folder / RESULTS, study)
