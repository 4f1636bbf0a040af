"""Both papers' theorems, checked on small problems whose constants are known."""
