"""Stored runs, compared case by case."""
