"""Re-identification on a laptop, with few labels or none.

The public names are listed in `__init__.pyi`. Each is imported on first use, so `import crossview` costs nothing.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
