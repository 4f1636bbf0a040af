"""Read the formats of microscopes and other instruments, each with an optional library."""
