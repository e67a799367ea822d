"""Prints results as text, JSON or JUnit XML."""
