"""`serve`: a workbench in the browser. It calls the library, and draws with the reports' own blocks."""
