"""The one fitting problem: coordinates, residuals and a prior."""
