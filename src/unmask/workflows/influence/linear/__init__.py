"""Influence in a scikit-learn linear model: one Newton step on its objective without each example."""
