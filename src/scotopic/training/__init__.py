"""The training step, and the loop of epochs around it."""
