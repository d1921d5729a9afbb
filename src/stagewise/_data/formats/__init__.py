"""Read the files that users have as rows of text."""
