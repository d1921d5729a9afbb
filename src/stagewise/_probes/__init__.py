"""What is measured at a step. `interface.py` says what a probe is."""
