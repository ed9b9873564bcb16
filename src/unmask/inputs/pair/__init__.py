"""Two texts or two images, whose embeddings are compared."""
