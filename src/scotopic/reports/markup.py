"""Format tables as Markdown and as LaTeX. A table is rows of text, with the header first."""

import re
from collections.abc import Sequence

from tabulate import tabulate

Rows = Sequence[Sequence[str]]

_LATEX = {
    **{mark: f"\\{mark}" for mark in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "*": "{*}",
    "±": r"$\pm$",
}


def markdown_text(text: str) -> str:
    """Escape `text` for Markdown, and put it on one line."""
    return re.sub(r"([\\|*_`<>\[\]])", r"\\\1", " ".join(text.split()))


def markdown_table(rows: Rows) -> str:
    """Format `rows`, with the header first, as a Markdown table. Their text is escaped."""
    head, *body = ([*map(markdown_text, row)] for row in rows)
    sides = ["left", *["right"] * (len(head) - 1)]
    return tabulate(body, head, "pipe", disable_numparse=True, colalign=sides) + "\n"


def latex_text(text: str) -> str:
    """Escape `text` for LaTeX, and put it on one line."""
    return " ".join(text.split()).translate(str.maketrans(_LATEX)).replace("--", "-{}-")


def latex_table(rows: Rows, comment: str) -> str:
    """Format `rows` as a LaTeX tabular under a `comment` line. It needs the package booktabs."""
    head, *body = (" & ".join(map(latex_text, row)) + r" \\" for row in rows)
    begin = r"\begin{tabular}{l" + "r" * (len(rows[0]) - 1) + "}"
    lines = [begin, r"\toprule", head, r"\midrule", *body, r"\bottomrule", r"\end{tabular}"]
    return "\n".join([f"% {' '.join(comment.split())}", *lines]) + "\n"
