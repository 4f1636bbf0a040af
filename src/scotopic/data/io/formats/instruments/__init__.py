"""The formats of microscopes and other instruments, each read by the library of an extra."""
