"""Levenberg-Marquardt as one Numba kernel, for small problems that are tapes of the evaluator.

On those, Python's own overhead is nine tenths of a step. The kernel takes the steps of
`marquardt`, which stays the definition.
"""
