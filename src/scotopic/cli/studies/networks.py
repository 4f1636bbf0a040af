"""`scotopic study networks`."""

from functools import partial

from scotopic.cli.parsing import optional
from scotopic.cli.studies.regularization import SHARED, run_study
from scotopic.studies.regularization.networks import DEEP

FIELDS = SHARED | {
    "networks": optional(tuple[str, ...], "NAME...", f"Default: all of {', '.join(DEEP)}.")
}

run = partial(run_study, "networks")
