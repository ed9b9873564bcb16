"""`audit`: test a model for shortcuts, leaks, unfairness and fragility."""
