"""The rows of a fit: their targets, their errors, and which are held out together."""
