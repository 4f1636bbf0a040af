"""`scotopic diagnose`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from tyro.conf import DisallowNone, Positional, arg

from scotopic.cli.parsing import (
    ALLOW_CODE,
    everyday_options,
    option,
    optional,
    parse,
    positional,
    switch,
)
from scotopic.diagnosis.options import MEASURES, DiagnoseOptions
from scotopic.diagnosis.words import answer, areas, cautions, omissions, overview, title
from scotopic.options.evaluate import RUN_OPTIONS
from scotopic.reports.terminal import print_rows
from scotopic.runs.folder import DIAGNOSIS_PAGE

_DATA = arg(
    metavar="DATA",
    help="Labelled images, as for evaluate. Default: the run's own test images.",
    help_behavior_hint="",
)
_RADII = " ".join(map(str, DiagnoseOptions.radii))

FIELDS = {
    "model": positional(Path, "RUN", "A run folder, or its model.safetensors."),
    "data": (Annotated[Path | None, DisallowNone, Positional, _DATA], None),
    "against": optional(Path, "RUN", "A second run, to measure on the same images."),
    "out": optional(Path, "DIR", "Where diagnosis.json and diagnosis.html go. Default: RUN."),
    "measures": optional(tuple[str, ...], "NAME...", f"Default: all of {', '.join(MEASURES)}."),
    "images": optional(int, None, "How many of each group. Default: 512, or fewer large ones."),
    "radii": optional(tuple[float, ...], "RHO...", f"Those of sharpness. Default: {_RADII}."),
    "overwrite": switch("Replace an earlier diagnosis. One in RUN is otherwise kept, renamed."),
    "allow_code": ALLOW_CODE,
    **{name: option(name) for name in RUN_OPTIONS},
    "corruption": option("corruption", "What severities mean: one or several. Default: the run's."),
    "ladder": option("ladder", "Which published severity constants. Default: the run's."),
    "seed": option("seed", "Fixes the noise and the sample. Default: the run's."),
    "white_level": option("white_level", "The value of white in these files. Default: the run's."),
    "group": option("group", "Columns whose crossed values are the groups. Default: the run's."),
}
EVERYDAY = everyday_options(
    FIELDS,
    **dict.fromkeys(("model", "data", "against", "out", "measures", "images", "radii", "group")),
    corruption="The simulated corruptions to measure under, or none. Default: the run's.",
    device=None,
    overwrite=None,
)


def run(arguments: Sequence[str]) -> None:
    values = parse("diagnose", FIELDS, arguments, everyday=EVERYDAY)
    from scotopic.api.diagnose import diagnose, folder_for

    found = diagnose(**values)
    print_rows(overview(found))
    header, *rows = areas(found)
    if rows:
        print_rows([[f"AUROC against {title(found, found['reference'])}", *header[1:]], *rows])
    print(*omissions(found), *cautions(found), answer(found), sep="\n")
    print(f"Report: {Path(folder_for(values['model'], values['out']) or '', DIAGNOSIS_PAGE)}")
