"""Taylor polynomials of a model: at a point, over a region, and covering a domain."""
