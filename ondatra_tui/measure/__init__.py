"""Computes metrics and column profiles in SQL."""
