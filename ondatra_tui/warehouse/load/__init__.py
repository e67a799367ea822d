"""Loads new rows into incremental tables."""
