"""From a fitted model to a decision: the best setting, the next experiment, the formula."""
