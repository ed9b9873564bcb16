"""`explain`: attribute one answer to the parts of its input."""
