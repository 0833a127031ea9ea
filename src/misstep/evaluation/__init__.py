"""Measuring judges against labels, and the public benchmarks that do so."""
