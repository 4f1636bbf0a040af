"""The linear probe: logistic regression on frozen features, tuned by cross-validation."""
