"""`scotopic compare`: train several methods (the arms) with several seeds on the same data."""
