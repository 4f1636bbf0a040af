"""Support for runs saved in older file formats, which are migrated as they are read."""
