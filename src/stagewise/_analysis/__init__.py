"""A run folder to a frozen result. Nothing here imports torch, or draws."""
