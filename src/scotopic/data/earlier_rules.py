"""A flag that makes data loading follow the rules with which a legacy run was trained.

Only `runs.legacy.reading` sets it, in order to read that run's data in the same way again.
"""

from contextvars import ContextVar

EARLIER_RULES = ContextVar("earlier_rules", default=False)
