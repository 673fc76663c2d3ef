"""The search for a short equation that can take the place of a network."""
