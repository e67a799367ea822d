"""Compares the rows of two relations, and samples rows to show."""
