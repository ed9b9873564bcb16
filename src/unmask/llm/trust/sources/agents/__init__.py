"""Transcripts with tools: their parts, and where an action comes from."""
