"""Read the boxes that a detector has found, and write them back with their labels."""
