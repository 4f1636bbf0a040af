"""What a model is for: each task's per-example loss and score."""
