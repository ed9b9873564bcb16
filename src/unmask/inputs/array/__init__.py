"""Arrays and tensors of any rank."""
