"""What a task supplies, and the shared steps from data to a tested model."""
