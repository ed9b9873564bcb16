"""Adapters for Hugging Face models, tokenizers and pipelines."""
