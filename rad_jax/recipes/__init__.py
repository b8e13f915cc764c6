"""Recipes: an objective, a model, a penalty and a solver, joined into one pytree."""
