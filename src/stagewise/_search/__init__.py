"""Keyword search in the user's documents: the rival of a tuned model, and the way from a reply to its source."""
