"""TRUSTED: the compiled enclosure of networks. A fault here could give a false proof."""
