"""The best setting of a model's inputs, with a proof that nothing does much better."""
