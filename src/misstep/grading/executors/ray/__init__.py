"""Judges and base models that forward their work to a Ray cluster."""
