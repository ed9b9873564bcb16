"""`llm.patch`: activation patching."""
