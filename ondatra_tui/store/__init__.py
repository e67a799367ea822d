"""Connections, transactions, the file and the lake, and the state that commits with each table."""
