"""The commands, each beside the text and JSON that only it prints."""
