"""The public calls: each joins a model, parts, methods and checks into a result."""
