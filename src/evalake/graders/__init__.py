"""Rules that read a transcript and give a grade."""
