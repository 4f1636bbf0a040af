"""`scotopic study gradient-flow`."""

from functools import partial

from scotopic.cli.theory import fields_of, run_and_print
from scotopic.studies.theory.gradient_flow import gradient_flow

FIELDS = fields_of(gradient_flow)
run = partial(run_and_print, gradient_flow)
