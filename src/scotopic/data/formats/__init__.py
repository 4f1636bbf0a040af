"""One file for each family of image formats. Each opens a file as a `Picture`."""
