"""`ask`: put a question to the model of a run, and find the source of its reply."""
