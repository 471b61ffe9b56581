"""Change tests: block real regressions and ignore noise."""
