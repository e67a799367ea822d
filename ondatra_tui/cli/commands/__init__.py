"""The commands' arguments and options."""
