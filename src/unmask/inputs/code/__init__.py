"""Source code: its tokens, statements and lines, for models that read text and for models that read its graph."""

from unmask.inputs.code.program import Code

__all__ = ["Code"]
