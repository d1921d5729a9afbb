"""Fine-tune a model on facts, probing it as it learns."""
