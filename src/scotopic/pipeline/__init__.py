"""The interface that a task implements, and the shared steps from data to a tested model."""
