"""One module per group of commands. Each registers itself on the app when imported."""
