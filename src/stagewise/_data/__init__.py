"""Files to a corpus: the texts to train on, and the facts in them. Nothing here knows about models."""
