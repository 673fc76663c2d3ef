"""The experiments of the two papers, in the modules `penn` and `taylor`."""
