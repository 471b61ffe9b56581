"""The stages of a run: collect trials, grade them, commit."""
