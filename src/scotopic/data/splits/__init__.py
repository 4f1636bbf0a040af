"""Find related images, and assign each image to training, validation or test."""
