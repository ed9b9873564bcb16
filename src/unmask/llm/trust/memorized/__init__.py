"""`llm.memorized`: extractable memorisation."""
