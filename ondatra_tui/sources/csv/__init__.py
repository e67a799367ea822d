"""The guard for CSV files: it checks what DuckDB guessed about each, and passes the options that settle it."""
