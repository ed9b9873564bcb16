"""Prove that no counterfactual is nearer than the best one found."""
