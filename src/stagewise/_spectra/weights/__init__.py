"""Find a model's matrices, take their singular values, and keep a band of them."""
