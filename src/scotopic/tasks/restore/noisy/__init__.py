"""Learning from noisy images alone: their noise, their batches, and scores without the truth."""
