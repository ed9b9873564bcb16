"""`visualize`: activation maximisation."""
