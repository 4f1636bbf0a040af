"""The verbs' work under `--task restore`."""
