"""What the functions of `unmask.llm` return."""
