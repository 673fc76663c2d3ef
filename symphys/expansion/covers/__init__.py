"""Polynomials that tile a domain."""
