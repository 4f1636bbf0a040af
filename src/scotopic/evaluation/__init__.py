"""Score a model on held-out images by group, with confidence intervals."""
