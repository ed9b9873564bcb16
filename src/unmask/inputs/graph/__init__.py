"""Graphs and their nodes."""
