"""The ways in which acquisition programs lay images out over the pages of TIFF files.

A recording may span many files. Each file stands for the planes that it holds itself.
"""
