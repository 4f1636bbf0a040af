"""Turn the user's options and data into the final plan of a run."""
