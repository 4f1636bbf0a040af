"""Implement `scotopic denoise`: denoise files or arrays, and report how much signal survives."""
