"""Find, decode and cache image files, within limits on their size."""
