"""`llm.generate` and `llm.next_tokens`."""
