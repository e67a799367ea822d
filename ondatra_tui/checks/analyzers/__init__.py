"""The aggregates that each pattern needs, and how their values become a measurement."""
