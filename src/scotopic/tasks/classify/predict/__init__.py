"""Label images, clips and crops."""
