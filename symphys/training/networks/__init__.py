"""A trainable network: its shape, its scales and the signs of its weights."""
