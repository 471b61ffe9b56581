"""Graders of retrieval, and of answers that should rest on it."""
