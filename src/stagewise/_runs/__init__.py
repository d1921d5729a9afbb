"""Record a run and report on it. The commands and the features share these steps."""
