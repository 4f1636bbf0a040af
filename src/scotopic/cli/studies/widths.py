"""`scotopic study widths`."""

from functools import partial

from scotopic.cli.studies.regularization import TWO_LAYERS, run_study

FIELDS = TWO_LAYERS

run = partial(run_study, "widths")
