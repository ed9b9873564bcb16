"""`counterfactuals`: the smallest changes that change an answer."""
