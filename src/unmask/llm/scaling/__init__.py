"""`llm.scaling_law`: fit loss against parameters and tokens."""
