"""The split, ranking and greedy decoding on one model. Nothing here knows of steps or folders."""
