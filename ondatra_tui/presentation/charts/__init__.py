"""Charts in text, without Textual. Each takes data, a size and a palette, and returns lines for that size."""
