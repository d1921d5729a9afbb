"""A model's matrices: where they lie, their spectra, and edits that keep a band of them."""
