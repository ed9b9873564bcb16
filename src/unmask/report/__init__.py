"""Blocks in; a page, a figure or terminal text out."""
