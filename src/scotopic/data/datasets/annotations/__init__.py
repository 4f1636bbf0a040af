"""Read the labels that annotation tools export. Each format is converted to a `Table`."""
