"""Files of facts, read into one form. Nothing here knows about models."""
