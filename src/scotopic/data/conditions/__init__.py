"""Estimate the conditions in which images were captured: light level, colour and noise."""
