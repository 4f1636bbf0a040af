"""Images as arrays and tensors: their types, axes, white level and size."""
