"""Image files to pixels and back. `decode` picks the file that opens each family of formats."""
