"""Quantities that change in time: their definitions, runs of rows, and their integration."""
