"""TRUSTED: turns a rule into what is to be proved. A fault here could give a false proof."""
