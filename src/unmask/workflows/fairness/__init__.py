"""Each group's rates and errors."""

from unmask.workflows.fairness import page  # noqa: F401 (registers the views)
