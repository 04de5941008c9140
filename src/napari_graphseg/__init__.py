"""Graph-based image segmentation.

The public names are listed in ``__init__.pyi`` and imported on first use, so that importing this
package loads neither Qt nor numba.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
