"""All that knows of older formats. What they stored is migrated as it is read."""
