"""The public functions, such as `train`, `evaluate` and `predict`, each in its own module."""
