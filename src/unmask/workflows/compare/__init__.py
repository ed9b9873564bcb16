"""`compare`: score explanation methods on one model."""

from unmask.workflows.compare import page  # noqa: F401 (registers the views)
