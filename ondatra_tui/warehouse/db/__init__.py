"""Connections, sessions and transactions on DuckDB."""
