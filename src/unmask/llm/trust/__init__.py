"""Judge a language model's answers: sources, consistency, memorisation and what tuning changed."""
