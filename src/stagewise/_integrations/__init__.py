"""Watch a training loop that stagewise does not own."""
