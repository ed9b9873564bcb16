"""Texts, pairs of texts and prompts."""
