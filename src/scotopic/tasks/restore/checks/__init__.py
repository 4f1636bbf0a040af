"""Measure how much of a known signal survives denoising, on a part of the user's own data."""
