"""Handles SQL as text: tokens, quoting, types and the references in a query."""
