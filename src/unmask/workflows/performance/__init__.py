"""How well a model does on labelled data."""

from unmask.workflows.performance import page  # noqa: F401 (registers the views)
