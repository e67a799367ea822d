"""Compares a table with a golden file."""
