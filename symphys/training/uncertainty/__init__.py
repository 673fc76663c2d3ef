"""What the data leave open: standard errors and intervals."""
