"""The DuckLake store: a catalog that several machines share, with data in Parquet files."""
