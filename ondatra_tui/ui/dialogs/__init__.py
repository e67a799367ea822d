"""Modal dialogs, each with its .tcss beside it."""
