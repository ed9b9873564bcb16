"""`NGrams`: n-gram counts, sampling and provenance over a corpus."""
