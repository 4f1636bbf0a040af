"""Numerical checks of the theorems in the SharpDRO and adversarial regularization papers.

Each theorem is checked on small problems whose constants are known.
"""
