"""A sweep's folder: what identifies a run, and where its results are kept."""
