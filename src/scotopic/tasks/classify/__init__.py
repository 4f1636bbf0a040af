"""The classification task, which gives each image one label."""
