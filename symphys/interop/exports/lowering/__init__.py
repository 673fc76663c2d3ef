"""Lowers models and polynomials to plain statements."""
