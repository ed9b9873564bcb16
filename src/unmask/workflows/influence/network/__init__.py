"""Influence in a torch network, from each example's gradients: conjugate gradients, EK-FAC or TracIn."""
