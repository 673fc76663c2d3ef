"""Makes a fit obey rules, by construction or by a hinge."""
