"""The switch by which `runs.legacy.reading`, and nothing else, repeats a stored run's reading."""

from contextvars import ContextVar

EARLIER_RULES = ContextVar("earlier_rules", default=False)
