"""`scotopic study convergence`."""

from functools import partial

from scotopic.cli.theory import fields_of, run_and_print
from scotopic.studies.theory.convergence import convergence

FIELDS = fields_of(convergence)
run = partial(run_and_print, convergence)
