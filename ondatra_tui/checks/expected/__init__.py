"""The range that `AS EXPECTED` draws for a window, from the windows before it."""
