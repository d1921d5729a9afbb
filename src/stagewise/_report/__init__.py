"""A run folder in words, charts and one HTML page. Nothing here imports torch."""
