"""The report of the theory model: one setting, or a sweep."""
