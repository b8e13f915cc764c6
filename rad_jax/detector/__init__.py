"""One estimator for real tables, in scikit-learn's manner."""
