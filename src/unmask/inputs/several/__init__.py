"""A dict or tuple of arrays or tensors, for a model with several inputs."""
