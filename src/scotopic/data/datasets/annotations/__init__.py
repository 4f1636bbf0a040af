"""Labels as annotation tools export them. Each format is read into a `Table`."""
