"""Truncated Taylor series, and the polynomials that they give."""
