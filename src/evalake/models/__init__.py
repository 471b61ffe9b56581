"""The model client: every paid call goes through it."""
