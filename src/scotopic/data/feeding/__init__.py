"""From a training split to the batches that a method sees."""
