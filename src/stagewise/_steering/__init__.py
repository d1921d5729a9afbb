"""Change a run's course by its stages: which facts to train on, at what rate, and when to end."""
