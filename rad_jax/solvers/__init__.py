"""Solvers: from a recipe and data to parameters and a report.

A solver has three methods. `prepare` does the work that all settings on one split share. `solve`
fits a batch of runs on what was prepared. `batch` says how many runs to put in a batch.
"""
