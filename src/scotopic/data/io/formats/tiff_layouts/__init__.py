"""Read the layouts in which acquisition programs distribute images over the pages of TIFF files.

A recording may span many files. Reading one file gives only the planes that this file holds.
"""
