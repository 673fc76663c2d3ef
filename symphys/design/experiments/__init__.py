"""The experiments that would teach a fit most."""
