"""Looks for violations, and splits the domain into boxes for the enclosures to judge."""
