"""The analysis of the theory model: its runs, the paper's claims, and each setting over its seeds."""
