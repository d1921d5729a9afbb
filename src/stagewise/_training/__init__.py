"""The one training loop, and what it runs: trainers, steering and the fine-tuning recipe."""
