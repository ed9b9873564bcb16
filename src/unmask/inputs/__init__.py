"""The input layer. Each folder with a `kind.py` is one kind of input; `kinds.py` chooses among them."""
