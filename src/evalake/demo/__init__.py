"""Workspaces that ship with evalake: the sample support bot, and a starter."""
