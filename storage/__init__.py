"""Parquet tables, the journal, and DuckDB views over them."""
