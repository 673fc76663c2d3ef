"""Compiled code that series, proofs and training share."""
