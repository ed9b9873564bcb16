"""`explain_many`: explain a data set, and summarise it."""
