"""Pure functions over a check's history: threshold replay, promotion readiness and suggestions."""
