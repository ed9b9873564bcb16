"""Read the files that people bring, and match them to what a model expects."""
