"""`scotopic compare`: arms by seeds, on one benchmark."""
