"""A threshold on one class that keeps its miss rate under a bound."""
