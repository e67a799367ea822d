"""Plans, writes and audits models, schedules them in dependency order, and backtests checks."""
