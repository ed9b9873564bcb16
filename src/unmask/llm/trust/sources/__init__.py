"""`llm.sources`: context attribution."""
