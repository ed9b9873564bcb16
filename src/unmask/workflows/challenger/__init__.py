"""A challenger against the model in use."""

from unmask.workflows.challenger import page  # noqa: F401 (registers the views)
