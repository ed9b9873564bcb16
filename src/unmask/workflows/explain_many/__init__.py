"""`explain_many`: explain a data set, and summarise it."""

from unmask.workflows.explain_many import corpus_page, page  # noqa: F401 (registers the views)
