"""`llm.heads`: direct logit attribution."""
