"""Work with images as arrays and tensors: data types, axes, white levels and resizing."""
