"""Solvers: from a recipe and data to parameters and a report.

A solver has four methods. `prepare` does the work that all settings on one split share. `solve`
fits a batch of runs on what was prepared. `split_bytes` and `batch` say how much fits in memory.
"""
