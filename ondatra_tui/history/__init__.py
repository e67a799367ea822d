"""The SQLite history of runs, measurements and profiles. No other package uses SQLite."""
