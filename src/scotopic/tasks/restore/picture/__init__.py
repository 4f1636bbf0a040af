"""Denoise still pictures in seconds, with patch filters that are fitted to each picture."""
