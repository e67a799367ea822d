"""Connects the lower layers into the watcher and one function for each user action."""
