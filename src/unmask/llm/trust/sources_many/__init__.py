"""`llm.sources_many`: the claims of a whole log."""

from unmask.llm.trust.sources_many import page  # noqa: F401  (it registers the page)
