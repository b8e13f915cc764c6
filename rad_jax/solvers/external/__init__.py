"""Methods that bring their own fitting: estimators, and plain functions."""
