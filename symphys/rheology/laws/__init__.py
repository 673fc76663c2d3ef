"""The named flow laws, and their fits."""
