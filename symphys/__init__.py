"""Write the physics you know as equations, let a network learn the rest, and prove the result."""

import lazy_loader

__version__ = "0.2.0"

# The public names are listed in __init__.pyi, and each loads on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
# These need extras, so a star import leaves them alone.
__all__ = [name for name in __all__ if name not in ("sklearn", "testing")]
