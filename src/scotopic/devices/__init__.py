"""The processor or GPU that a model runs on: its precision and its memory."""
