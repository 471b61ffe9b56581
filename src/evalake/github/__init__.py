"""What the GitHub Action does on the runner."""
