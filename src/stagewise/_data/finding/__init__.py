"""Find the spans that hold facts, and sort them into kinds, for the split."""
