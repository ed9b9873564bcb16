"""`llm.inspect`: every view of one prompt."""
