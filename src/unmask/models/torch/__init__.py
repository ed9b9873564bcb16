"""Adapters for torch modules."""
