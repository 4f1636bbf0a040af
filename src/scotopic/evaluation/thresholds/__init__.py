"""Choose a probability threshold for one class that keeps its miss rate under a bound."""
