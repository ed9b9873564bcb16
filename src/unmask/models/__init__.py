"""Adapters: the only code that knows a framework's classes."""
