"""Watches files and the database, and reruns the models that a change affects."""
