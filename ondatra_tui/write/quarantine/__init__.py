"""Sets aside the rows that fail a @quarantine check, and keeps them beside the model's state."""
