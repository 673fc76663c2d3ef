"""Reads what rheometers write into one table of flow curves."""
