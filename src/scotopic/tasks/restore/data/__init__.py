"""Read the data of `--task restore`: images with their target images, or images alone."""
