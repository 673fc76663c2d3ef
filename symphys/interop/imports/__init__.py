"""Follows a network of another framework, operation by operation, into a model."""
