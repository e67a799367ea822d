"""Rendering that the CLI and the dashboard share. It uses Rich, and never Textual."""
