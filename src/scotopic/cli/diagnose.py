"""The `scotopic diagnose` command, which measures a model's sharpness and related properties."""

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
    "measures": optional(
        tuple[str, ...],
        "NAME...",
        f"The measurements to take. Default: all of {', '.join(MEASURES)}.",
    ),
    "images": optional(
        int,
        None,
        "How many images of each group to measure. Default: 512, or fewer if they are large.",
    ),
    "radii": optional(
        tuple[float, ...],
        "RHO...",
        f"The radii of the weight perturbations for measuring sharpness. Default: {_RADII}.",
    ),
    "overwrite": switch(
        "Replace an earlier diagnosis. Without this, one in RUN is kept under a numbered name."
    ),
    "allow_code": ALLOW_CODE,
    **{name: option(name) for name in RUN_OPTIONS},
    "corruption": option(
        "corruption", "The simulated corruptions to measure under, or none. Default: the run's."
    ),
    "ladder": option(
        "ladder", "Which published table of corruption strengths to use. Default: the run's."
    ),
    "seed": option(
        "seed", "The random seed for the noise and for sampling the images. Default: the run's."
    ),
    "white_level": option(
        "white_level",
        "The pixel value that represents full white in these files. Default: the run's.",
    ),
    "group": option("group", "The columns that divide the images into groups. Default: the run's."),
}
EVERYDAY = everyday_options(
    FIELDS,
    **dict.fromkeys(("model", "data", "against", "out", "measures", "images", "radii", "group")),
    corruption="The simulated corruptions to measure under, or none. Default: the run's.",
    device=None,
    overwrite=None,
)


def run(arguments: Sequence[str]) -> None:
    """Run `scotopic diagnose`, and print its summary tables, headline and the report's path."""
    values = parse("diagnose", FIELDS, arguments, everyday=EVERYDAY)
    from scotopic.api.diagnose import diagnose, folder_for

    diagnosis = diagnose(**values)
    print_rows(overview(diagnosis))
    header, *rows = areas(diagnosis)
    if rows:
        print_rows(
            [[f"AUROC against {title(diagnosis, diagnosis['reference'])}", *header[1:]], *rows]
        )
    print(*omissions(diagnosis), *cautions(diagnosis), answer(diagnosis), sep="\n")
    print(f"Report: {Path(folder_for(values['model'], values['out']) or '', DIAGNOSIS_PAGE)}")
