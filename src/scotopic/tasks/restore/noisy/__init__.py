"""Train on noisy images alone: measure their noise, make examples, and estimate the scores."""
