"""The calendar of windows, the rules by which a run chooses and closes them, and marks."""
