"""Columns that are computed from others, such as totals, differences and ratios: declared, or noticed in the data."""
