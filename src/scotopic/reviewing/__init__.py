"""Find labels that may be wrong, and the frames to label next."""
