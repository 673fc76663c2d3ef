"""The box round a point in which a polynomial stays within a tolerance."""
