"""A kind of input that exists only in this folder: a set of tags."""
