"""The spectra of a model's weights: their probe, `spectrum`, `edit`, the analysis and the page."""
