"""What an image shows of the conditions that it was taken in: light, colour and noise."""
