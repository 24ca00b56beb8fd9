"""The estimators that ship with blurseg, their weights, and their inference runtimes."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach(__name__, ["dense"])
