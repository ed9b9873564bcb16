"""Estimate how a model would change had one training example been left out.

Linear models: `scikit` reads the objective, `curvature` inverts its Hessian and `linear` takes the Newton step.
Networks: `losses` and `traces` give each example's gradients, and `kronecker` inverts their curvature.
"""
