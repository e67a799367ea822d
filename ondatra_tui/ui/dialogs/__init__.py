"""Modal dialogs, with their .tcss files beside them."""
