"""Words, sentences and scripts, defined once. Nothing here knows what a fact is."""
