"""Adapters for scikit-learn estimators and Pipelines."""
