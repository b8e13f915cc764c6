"""The models behind a detector's score, fitted once for each fold."""
