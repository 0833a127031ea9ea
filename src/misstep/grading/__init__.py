"""Schedule, store and resume."""
