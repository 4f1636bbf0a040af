"""The typed and validated options of every command. Nothing in this package imports torch."""
