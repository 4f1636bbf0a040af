"""Score classifiers that were trained elsewhere."""
