"""`visualize`: activation maximisation."""

from unmask.workflows.visualize import page  # noqa: F401 (registers the views)
