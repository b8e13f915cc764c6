"""What every part shares: the data, the parts' contracts, settings, checks and statuses."""
