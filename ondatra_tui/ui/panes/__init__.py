"""The panes of the main screen. Each draws the data that it is given, and keeps only its own cursor."""
