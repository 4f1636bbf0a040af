"""The formats of microscopes, each read by a library of the extra `microscopy`."""
