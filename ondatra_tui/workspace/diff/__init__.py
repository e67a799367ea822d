"""Works out what an edit changes, in rows and in checks."""
