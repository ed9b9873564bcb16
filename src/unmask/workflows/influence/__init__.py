"""`influence`: attribute an answer to training examples."""
