"""`influence`: attribute an answer to training examples."""

from unmask.workflows.influence import page  # noqa: F401 (registers the views)
