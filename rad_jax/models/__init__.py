"""Models: how parameters turn rows into scores."""
