"""Feedforward NLP models, written once and run on any backend.

The public names are in `__init__.pyi`. Each is imported when it is first used, so that a program pays only
for the parts that it needs.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
