"""`drift`: what changed between two periods, and which columns moved the output."""

from unmask.workflows.drift import page  # noqa: F401 (registers the views)
