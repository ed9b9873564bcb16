"""`llm.diff`: compare two models' predictions."""
