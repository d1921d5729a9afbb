"""Turn a run folder into a frozen result. Nothing here imports torch, or draws."""
