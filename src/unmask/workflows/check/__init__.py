"""`check` and `deletion`: test an explanation against the model."""

from unmask.workflows.check import page  # noqa: F401 (registers the views)
