"""A window of a time series: steps by columns, with their names."""
