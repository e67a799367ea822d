"""All SQL that writes a model's table: replacing it, loading into it, and setting rows aside."""
