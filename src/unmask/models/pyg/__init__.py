"""Adapters for PyTorch Geometric models."""
