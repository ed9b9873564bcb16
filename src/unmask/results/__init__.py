"""Frozen results, their saved form, and the blocks that describe them."""
