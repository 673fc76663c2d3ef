"""The straight line of steps that a model lowers to, its derivatives and its float evaluation."""
