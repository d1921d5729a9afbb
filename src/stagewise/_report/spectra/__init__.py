"""The report of a model's spectra, and of what their bands hold."""
