"""Choose the CPU or GPU that a model runs on, and manage its precision and memory."""
