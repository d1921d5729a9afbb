"""The paper's model and its experiments."""
