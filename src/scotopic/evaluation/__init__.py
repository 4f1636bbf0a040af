"""Scores by group, their intervals, and the choice of an epoch."""
