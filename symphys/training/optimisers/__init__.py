"""Minimisers of a sum of squares. None of them sees a model."""
