"""Minimise an objective of a linear or kernel model, to a tolerance."""
