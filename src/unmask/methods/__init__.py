"""Explanation methods, one a file. Each sees only a Question."""
