"""Stores, loads, compares and measures tables in DuckDB."""
