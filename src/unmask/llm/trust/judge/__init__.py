"""Judges of whether one text entails another: an entailment model, a chat model, or the user's function."""
