"""The Quemada chain: its derivation, and models made of it."""
