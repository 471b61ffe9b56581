"""Files, URLs and queries become cases."""
