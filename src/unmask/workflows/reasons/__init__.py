"""`reasons`: the principal reasons for each adverse decision."""

from unmask.workflows.reasons import page  # noqa: F401 (registers the views)
