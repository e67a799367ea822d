"""Builds the demo shop and its history."""
