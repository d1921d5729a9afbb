"""The data sets that can be given by name."""
