"""`manipulate`: attack an explanation while the answer stays."""
