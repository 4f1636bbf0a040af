"""From a user's options and data to the run that `train` makes."""
