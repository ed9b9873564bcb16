"""`audit`: test a model for shortcuts, leaks, unfairness and fragility."""

from unmask.workflows.audit import page  # noqa: F401 (registers the views)
