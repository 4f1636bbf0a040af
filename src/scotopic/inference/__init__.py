"""Run a trained model on files, arrays and video."""
