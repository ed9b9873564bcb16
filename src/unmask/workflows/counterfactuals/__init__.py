"""`counterfactuals`: the smallest changes that change an answer."""

from unmask.workflows.counterfactuals import page  # noqa: F401 (registers the views)
