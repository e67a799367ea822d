"""Reads and rewrites models that are written with `-- @name: value` directives."""
