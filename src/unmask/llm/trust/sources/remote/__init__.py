"""`llm.sources` for a model that can only be called: on a server, or as a function."""
