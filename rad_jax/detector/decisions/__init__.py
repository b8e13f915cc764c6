"""From scores to decisions: probabilities, thresholds, summaries and explanations."""
