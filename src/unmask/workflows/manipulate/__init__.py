"""`manipulate`: attack an explanation while the answer stays."""

from unmask.workflows.manipulate import page  # noqa: F401 (registers the views)
