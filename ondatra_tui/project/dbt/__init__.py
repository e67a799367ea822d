"""Reads a dbt project as external models, and has dbt rebuild those that a save changes."""
