"""Estimating the share of anomalies, in the pool and in a whole table."""
