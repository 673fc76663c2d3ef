"""Ways to solve a problem: many starts, a ridge path or an ensemble."""
