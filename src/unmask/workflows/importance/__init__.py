"""`importance`: the loss in performance when a part of the inputs is permuted."""

from unmask.workflows.importance import page  # noqa: F401 (registers the views)
