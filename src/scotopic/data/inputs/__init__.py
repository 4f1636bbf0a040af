"""Read images without labels, for prediction and for self-training."""
