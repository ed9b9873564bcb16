"""Tests of an explanation against the real model."""
