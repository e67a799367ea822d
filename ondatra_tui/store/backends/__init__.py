"""The places where tables can be kept: a DuckDB file or a DuckLake."""
