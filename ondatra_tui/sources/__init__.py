"""The files that a model reads: their versions, and how each format is examined."""
