"""`Explainer`: prepare a model once, then explain its rows quickly."""
