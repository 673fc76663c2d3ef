"""TRUSTED: exact algebra and sign reasoning. A fault here could give a false proof."""
