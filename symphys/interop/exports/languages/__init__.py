"""Writes statements in each language."""
