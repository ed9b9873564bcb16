"""`compare`: score explanation methods on one model."""
