"""The search for the best values of a model that has no network to train."""
