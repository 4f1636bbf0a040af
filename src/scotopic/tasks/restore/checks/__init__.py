"""Check what survives denoising, on a part of the user's own data."""
