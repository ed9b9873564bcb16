"""One document on whether a model is fit to ship."""

from unmask.workflows.review import page  # noqa: F401 (registers the views)
