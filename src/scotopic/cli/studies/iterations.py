"""`scotopic study iterations`."""

from functools import partial

from scotopic.cli.theory import fields_of, run_and_print
from scotopic.studies.theory.iterations import iterations

FIELDS = fields_of(iterations)
run = partial(run_and_print, iterations)
