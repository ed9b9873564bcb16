"""Ways to cut an input into named pieces: the only code that knows the kind of input."""
