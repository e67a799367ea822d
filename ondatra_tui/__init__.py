"""A terminal dashboard and watcher for SQL models on DuckDB."""

__version__ = "0.3.0"
