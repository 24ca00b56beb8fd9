"""blurseg reads the blur in one photo: it finds what moved, and tells that apart from shake and shallow focus."""

import lazy_loader

__version__ = "0.6.0"

# The names in `__init__.pyi` load on first use, so that `blurseg --help` imports neither NumPy nor OpenCV.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
