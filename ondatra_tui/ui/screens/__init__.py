"""The dashboard's screens, each with its .tcss beside it."""
