"""Lowers models to plain statements, and writes those in each language."""
