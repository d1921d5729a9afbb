"""When each curve was learned, and what that means. This needs arrays and nothing else."""
