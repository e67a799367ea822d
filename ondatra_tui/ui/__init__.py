"""The terminal dashboard. It contains no SQL and no check logic."""
