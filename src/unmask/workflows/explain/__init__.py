"""`explain`: attribute one answer to the parts of its input."""

from unmask.workflows.explain import page, sarif  # noqa: F401 (registers the views)
