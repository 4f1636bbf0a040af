"""The flags and printed output of `scotopic study`, with a module for each family of studies."""
