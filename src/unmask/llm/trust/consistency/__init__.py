"""`llm.consistency`: semantic entropy."""
