"""`llm.sources`: context attribution."""

from unmask.llm.trust.sources import page  # noqa: F401  (it registers the page)
