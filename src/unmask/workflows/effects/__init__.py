"""`effects`: how the output follows a column, or a pair of columns."""

from unmask.workflows.effects import page  # noqa: F401 (registers the views)
