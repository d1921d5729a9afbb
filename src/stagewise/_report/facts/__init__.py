"""The report of a run on facts."""
