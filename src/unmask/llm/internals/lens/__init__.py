"""`llm.lens`: the logit lens."""
