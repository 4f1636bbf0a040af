"""Network architectures, and the models that wrap them with their preprocessing.

This file imports nothing, so that the modules which do not need torch can be used without it.
"""
