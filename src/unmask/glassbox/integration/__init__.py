"""`integrate`: symbolic integration, step by step."""
