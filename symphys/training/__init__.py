"""Fitting: solvers, networks, rules as constraints, uncertainty, cross-validation and repair."""
