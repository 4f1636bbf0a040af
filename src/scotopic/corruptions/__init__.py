"""Tensors in, tensors out: the corruptions, and the sensor model."""
