"""`counterfactuals`: the smallest changes that change an answer."""

from unmask.workflows.counterfactuals import many_page, page  # noqa: F401 (registers the views)
