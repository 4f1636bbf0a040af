"""Measurements of a trained model's loss surface and confidence, for `scotopic diagnose`."""
