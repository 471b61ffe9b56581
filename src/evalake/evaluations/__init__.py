"""Evaluation files and the workspace that holds them."""
