"""The demo's loan model, and the gallery of reports."""
