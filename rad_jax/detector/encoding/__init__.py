"""From a table and its labels, as people keep them, to features and groups."""
