"""Reads a project's files into models and a dependency graph, and edits directives. Nothing here runs a model."""
