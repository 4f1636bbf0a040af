"""Denoise files or arrays in one step, and report what survives it."""
