"""Parses a check's text into a rule."""
