"""The segments of a data set on which a model does worst."""

from unmask.workflows.slices import page  # noqa: F401 (registers the views)
