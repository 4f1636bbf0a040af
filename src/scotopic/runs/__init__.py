"""Read and write run folders, and the files in them."""
