"""`scotopic study heavy-tails`."""

from functools import partial

from scotopic.cli.theory import fields_of, run_and_print
from scotopic.studies.theory.heavy_tails import heavy_tails

FIELDS = fields_of(heavy_tails)
run = partial(run_and_print, heavy_tails)
