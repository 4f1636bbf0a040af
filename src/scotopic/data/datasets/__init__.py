"""Folders, arrays, manifests and annotations, each read as one dataset."""
