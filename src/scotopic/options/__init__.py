"""The options of a run, typed and validated. Nothing here imports torch."""
