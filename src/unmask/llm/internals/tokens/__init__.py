"""`llm.tokens` and `llm.neighbours`."""
