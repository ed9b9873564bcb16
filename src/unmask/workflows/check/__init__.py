"""`check` and `deletion`: test an explanation against the model."""
