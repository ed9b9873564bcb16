"""The segments of a data set on which a model does worst."""
