"""The recipe of `teach`: what is trained beside the user's own texts, and how the weights are moved."""
