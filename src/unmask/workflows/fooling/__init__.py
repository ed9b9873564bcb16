"""`fooling`: detect a model that answers an explainer's samples differently."""
