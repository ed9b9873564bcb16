"""The results of glass boxes."""
