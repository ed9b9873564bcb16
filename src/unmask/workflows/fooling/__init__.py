"""`fooling`: detect a model that answers an explainer's samples differently."""

from unmask.workflows.fooling import page  # noqa: F401 (registers the views)
