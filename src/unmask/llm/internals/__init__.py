"""Look inside a language model: tokens, attention, the logit lens, heads and patching."""
