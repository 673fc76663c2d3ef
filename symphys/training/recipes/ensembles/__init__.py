"""The recipe for a network that the data leave free: the mean of many, judged on held-out rows."""
