"""The dashboard's state, and the threads that load it. Nothing here draws."""
