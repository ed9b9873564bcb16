"""`trace`: a small model's answer, step by step."""
