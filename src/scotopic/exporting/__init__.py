"""Write models that run without scotopic."""
