"""Read and write image files. `decode` chooses the module that handles each family of formats."""
