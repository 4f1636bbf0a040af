"""`scotopic study gradient-bounds`."""

from functools import partial

from scotopic.cli.theory import fields_of, run_and_print
from scotopic.studies.theory.gradient_bounds import gradient_bounds

FIELDS = fields_of(gradient_bounds)
run = partial(run_and_print, gradient_bounds)
