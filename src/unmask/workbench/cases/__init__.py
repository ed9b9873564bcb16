"""For each kind of input: how cases are listed, edited, and written as Python."""
