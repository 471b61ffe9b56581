"""Runs, matrices and change tests as files and text."""
