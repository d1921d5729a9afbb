"""The prompts and texts on which the costs of tuning are measured."""
