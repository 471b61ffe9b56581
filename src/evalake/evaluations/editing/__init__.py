"""Changing evaluation files and their datasets, keeping what people wrote."""
