"""`llm.attention`."""
