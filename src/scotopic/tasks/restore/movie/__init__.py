"""Denoise time series: a low-rank filter, and a small network that refines its result."""
