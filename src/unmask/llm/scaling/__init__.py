"""`llm.scaling_law`: fit loss against parameters and tokens."""

from unmask.llm.scaling import page  # noqa: F401 (registers the views)
