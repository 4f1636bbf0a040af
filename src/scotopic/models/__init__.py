"""Networks, and the models that wrap them. This file imports nothing, so as to need no torch."""
