"""Readers that every layer shares: settings, YAML, templates, messages and secrets."""
