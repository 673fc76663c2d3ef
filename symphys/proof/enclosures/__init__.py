"""TRUSTED: sound enclosures of every step. A fault here could give a false proof."""
