"""The split of a model's loss on facts into form and content."""
