"""One function for each thing that a user can ask for, shared by the CLI and the dashboard."""
