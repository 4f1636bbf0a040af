"""Read class folders, arrays, manifests and annotation exports into one dataset type."""
