"""The engine's record of each table, and what the store holds."""
