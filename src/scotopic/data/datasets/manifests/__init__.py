"""Read manifests: tables that list image files with their labels, such as CSV or Excel files."""
